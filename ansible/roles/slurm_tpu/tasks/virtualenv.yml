---
# Installs the wheel in slurm_tpu_virtualenv. A dry run uses this too, for a scratch directory.
- name: Fill the virtualenv
  check_mode: false
  diff: false
  block:
    - name: Create the virtualenv's directory
      ansible.builtin.file:
        path: "{{ slurm_tpu_virtualenv }}"
        state: directory
        mode: "0755"
      changed_when: not ansible_check_mode

    - name: Create the virtualenv
      ansible.builtin.shell:
        cmd: umask 022 && {{ slurm_tpu_python | quote }} -m venv {{ slurm_tpu_virtualenv | quote }}
        creates: "{{ slurm_tpu_virtualenv }}/bin/pip"
      changed_when: not ansible_check_mode

    - name: Copy the wheel
      ansible.builtin.copy:
        src: "{{ slurm_tpu_wheel }}"
        dest: "{{ slurm_tpu_virtualenv }}/"
        mode: "0644"
      changed_when: not ansible_check_mode

    # pip skips a wheel whose version it has, even if that was built from other sources.
    - name: Install it with its dependencies, and over another build
      ansible.builtin.pip:
        name: "{{ slurm_tpu_virtualenv }}/{{ slurm_tpu_wheel | basename }}"
        executable: "{{ slurm_tpu_virtualenv }}/bin/pip"
        extra_args: "{{ slurm_tpu_pip_args }} {{ item }}"
        umask: "0022"
      loop: "{{ ['--upgrade'] + (['--force-reinstall --no-deps'] if slurm_tpu_there.stdout else []) }}"
      changed_when: not ansible_check_mode
