---
# The package's `bundle` extra. The host may have its own, and `slurm-tpu bundle` says so if it finds none.
- name: Install patchelf
  ansible.builtin.pip:
    name: patchelf
    executable: "{{ slurm_tpu_prefix }}/bin/pip"
    extra_args: "{{ slurm_tpu_pip_args }}"
    umask: "0022"
  failed_when: false
