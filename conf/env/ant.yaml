# Run on four legs. Continuous actions. Needs the mujoco extra.
id: Ant-v5
