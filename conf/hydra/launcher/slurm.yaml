# Sends the fused chunks to Slurm as a job array. Set these with hydra.launcher.KEY=VALUE.
_target_: SlurmLauncher

# Where these are null, the cluster's defaults hold.
partition: ${oc.env:SBATCH_PARTITION,null}
account: ${oc.env:SBATCH_ACCOUNT,null}
qos: ${oc.env:SBATCH_QOS,null}

# For each task of the array.
time_minutes: 120        # a task that needs longer saves its checkpoints and requeues
memory_gb: 4             # null takes the cluster's default
cpus: 1                  # more helps only large networks, env.backend=async and a3c
gpus: 0

array_parallelism: null  # the most tasks that run at once; null for no limit
max_tasks: 1000          # with more chunks than this, or than MaxArraySize, a task trains several
warning_seconds: 120     # how long before its time limit a task stops to save
max_requeues: 20         # a task that has been restarted this often no longer requeues itself

setup: []                # bash commands to run first on the node, e.g. [module load gcc]
options: {}              # more sbatch options, e.g. {constraint: avx512, exclusive: true}
