---
- name: Install the package
  ansible.builtin.import_role:
    name: slurm_tpu

- name: Make the bundle
  when: not ansible_check_mode
  block:
    - name: Install what packing needs
      ansible.builtin.import_role:
        name: slurm_tpu
        tasks_from: patchelf

    # The same Slurm gives the same bytes, so the next task tells whether anything has changed.
    - name: Pack this node's Slurm
      ansible.builtin.command:
        argv: ["{{ slurm_tpu_prefix }}/bin/slurm-tpu", bundle, "--out={{ slurm_tpu_prefix }}/bundle.tar.gz"]
      environment:
        SLURM_CONF: "{{ slurm_tpu_packer_slurm_conf }}"
      changed_when: false

    - name: Fetch the bundle
      ansible.builtin.fetch:
        src: "{{ slurm_tpu_prefix }}/bundle.tar.gz"
        dest: "{{ slurm_tpu_packer_archive }}"
        flat: true
