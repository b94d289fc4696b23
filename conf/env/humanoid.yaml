# Run upright, with 17 joints. Continuous actions. Needs the mujoco extra.
id: Humanoid-v5
