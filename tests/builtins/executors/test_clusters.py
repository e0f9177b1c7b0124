"""The Dask and Slurm executors, against real schedulers on the loopback interface."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import tomli_w
from tiny import SYMBOLS, assert_same_run

import emergent
from emergent import ConfigError, DependencyError, Run
from emergent_builtins.executors.slurm_queue import SlurmQueue


def write_sweep(experiment=SYMBOLS, **settings):
    Path("study").mkdir(exist_ok=True)
    Path("study/base.toml").write_text(tomli_w.dumps(experiment))
    Path("study/sweep.toml").write_text(tomli_w.dumps({"experiment": "base.toml", "seeds": 1} | settings))
    return "study/sweep.toml"


def open_only_run(sweep):
    (directory,) = (sweep.path / "cells").iterdir()
    return Run(directory)


LONG_EXPERIMENT = SYMBOLS | {"steps": 600, "validate_every": 200, "checkpoint_every": 50}


def wait_until(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.1)
    pytest.fail("the condition was not met within 120 s")


def wait_for_checkpoint():
    wait_until(lambda: list(Path("out").glob("cells/*/checkpoints/train.*.pt")))


def make_jobs(*scripts):
    return [
        emergent.Job(["sh", "-c", script], Path.cwd(), Path.cwd() / f"{index}.log", 1)
        for index, script in enumerate(scripts)
    ]


def run_jobs(jobs, **executor):
    status_by_log = {job.log: status for job, status in emergent.create("executor", executor).run(jobs)}
    return [status_by_log[job.log] for job in jobs]


EXCLUSIVE_SCRIPT = "mkdir busy && sleep 1 && rmdir busy"
"""Fails if another instance runs at the same time."""
BLOCKING_SCRIPT = "trap exit TERM; echo $$ >> started; while :; do sleep 0.1; done"


@pytest.mark.slow
def test_terminated_sweep_leaves_no_child_process_and_resumes_on_dask():
    with subprocess.Popen(
        [sys.executable, "-m", "emergent", "sweep", write_sweep(LONG_EXPERIMENT), "--out", "out"]
    ) as process:
        wait_for_checkpoint()
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
    assert process.returncode == 130
    assert children
    assert not any(child.is_running() for child in children)
    assert emergent.Sweep("out").failed
    resumed = emergent.sweep("study/sweep.toml", "out", ["executor.type=dask", "executor.workers=1"])
    assert_same_run(open_only_run(resumed), emergent.run(LONG_EXPERIMENT))


@pytest.mark.slow
def test_killed_dask_sweep_resumes():
    file = write_sweep(LONG_EXPERIMENT, executor={"type": "dask", "workers": 1})
    with subprocess.Popen([sys.executable, "-m", "emergent", "sweep", file, "--out", "out"]) as process:
        wait_for_checkpoint()
        process.kill()
    assert_same_run(open_only_run(emergent.sweep(file, "out")), emergent.run(LONG_EXPERIMENT))


def test_dask_preserves_the_environment_and_listens_on_loopback():
    initial_environment = dict(os.environ)
    completed_jobs = emergent.create("executor", {"type": "dask", "workers": 2}).run(
        make_jobs("exit 3", BLOCKING_SCRIPT, BLOCKING_SCRIPT)
    )
    assert next(completed_jobs)[1] == 3
    listening = [
        connection for connection in psutil.Process().net_connections() if connection.status == psutil.CONN_LISTEN
    ]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert dict(os.environ) == initial_environment
    completed_jobs.close()
    assert dict(os.environ) == initial_environment


@pytest.mark.slow
def test_dask_cluster_respects_workers_and_stops_jobs_on_close():
    from distributed import LocalCluster

    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=False, n_workers=1, threads_per_worker=2, memory_limit=0, **addresses) as cluster:
        executor = {"type": "dask", "scheduler": cluster.scheduler_address}
        assert emergent.create("executor", executor).places(1, gpu=False) == 2
        assert run_jobs(make_jobs(EXCLUSIVE_SCRIPT, EXCLUSIVE_SCRIPT), **executor, workers=1) == [0, 0]
        completed_jobs = emergent.create("executor", executor).run(make_jobs("sleep 1", *[BLOCKING_SCRIPT] * 4))
        next(completed_jobs)
        time.sleep(0.5)
        completed_jobs.close()
        time.sleep(0.5)
        assert not any(psutil.pid_exists(int(pid)) for pid in Path("started").read_text().split())


def list_job_ids(*options):
    return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i", *options], text=True).split()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Start a one-node Slurm on loopback, with 4 CPUs, at most 2 tasks per array, and no requeueing by default."""
    host = socket.gethostname()
    if not shutil.which("slurmctld") or os.geteuid() or not socket.gethostbyname(host).startswith("127."):
        pytest.skip("a one-node Slurm needs Debian's slurm-wlm, root, and a host name that is on loopback")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [server.getsockname()[1] for server in (first, second)]
    address, directory = socket.gethostbyname(host), tmp_path / "slurm"
    directory.mkdir()
    (directory / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={host.partition(".")[0]}({address})
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmctldPort={ports[0]}
        SlurmdPort={ports[1]}
        AuthType=auth/none
        CredType=cred/none
        AuthInfo=cred_expire=5
        SlurmUser={getpass.getuser()}
        StateSaveLocation={directory}
        SlurmdSpoolDir={directory}
        SlurmctldPidFile={directory}/control.pid
        SlurmdPidFile={directory}/node.pid
        ProctrackType=proctrack/linuxproc
        MpiDefault=none
        MaxArraySize=5
        JobRequeue=0
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        KillWait=2
        SchedulerParameters=sched_interval=1,batch_sched_delay=0,max_array_tasks=2
        NodeName=node NodeAddr={address} NodeHostname={host.partition(".")[0]} CPUs=4 RealMemory=5000 State=IDLE
        PartitionName=main Nodes=node Default=YES State=UP
    """)
    monkeypatch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
    daemons = [subprocess.Popen(command) for command in (["slurmctld", "-D"], ["slurmd", "-D", "-N", "node"])]
    yield
    subprocess.run(["scancel", "--partition=main"], check=True)
    wait_until(lambda: not list_job_ids())
    for daemon in daemons:
        daemon.send_signal(signal.SIGTERM)
        daemon.wait()


@pytest.mark.slow
def test_preempted_slurm_job_is_requeued_and_gives_the_same_result(slurm):
    def preempt_job():
        wait_for_checkpoint()
        job = subprocess.check_output(["squeue", "--noheader", "--format=%A"], text=True).strip()
        subprocess.run(["scancel", "--signal=USR2", f"{job}.0"], check=True)  # Slurm's preemption warning.

    thread = threading.Thread(target=preempt_job)
    thread.start()
    sweep = emergent.sweep(write_sweep(LONG_EXPERIMENT, executor={"type": "slurm", "memory_gb": 0.9}), "out")
    thread.join()
    assert "Interrupted" in next(Path("out/logs").glob("*.log")).read_text()
    assert_same_run(open_only_run(sweep), emergent.run(LONG_EXPERIMENT))


@pytest.mark.slow
def test_slurm_limits_workers_across_arrays_and_options_override_default_resources(slurm):
    verify_resources = '[ "$SLURM_MEM_PER_CPU $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE" = "100 2 " ] && exit 3'
    options = {"mem_per_cpu": "100M", "cpus_per_task": 2}
    assert run_jobs(
        make_jobs(EXCLUSIVE_SCRIPT, EXCLUSIVE_SCRIPT, EXCLUSIVE_SCRIPT, verify_resources),
        type="slurm",
        workers=1,
        options=options,
    ) == [0, 0, 0, 3]


def test_slurm_job_requests_the_host_memory_of_its_pack(slurm):
    (job,) = make_jobs('[ "$SLURM_MEM_PER_NODE" = 4608 ] && exit 3')
    assert run_jobs([replace(job, cells=100, host_bytes=2**29)], type="slurm") == [3]


@pytest.mark.slow
def test_rejected_slurm_array_cancels_the_earlier_arrays(slurm, monkeypatch):
    Path("bin").mkdir()
    Path("bin/sbatch").write_text(f'#!/bin/sh\nmkdir {Path.cwd()}/once && exec {shutil.which("sbatch")} "$@"')
    Path("bin/sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    with pytest.raises(DependencyError, match=r"\b2 jobs"):
        run_jobs(
            make_jobs("true", "true", "true"),
            type="slurm",
            memory_gb=0.1,
            options={"additional_parameters": {"hold": True}},
        )
    assert not list_job_ids()


@pytest.mark.slow
def test_suspended_slurm_job_continues_and_cancelled_job_fails(slurm):
    def suspend_and_cancel():
        wait_until(lambda: Path("a").exists() and Path("b").exists())
        first, second = sorted(list_job_ids())
        subprocess.run(["scontrol", "suspend", first], check=True)
        subprocess.run(["scancel", "--signal=KILL", second], check=True)
        time.sleep(4)
        Path("go").touch()
        subprocess.run(["scontrol", "resume", first], check=True)

    thread = threading.Thread(target=suspend_and_cancel)
    thread.start()
    jobs = make_jobs("touch a; until [ -e go ]; do sleep 0.2; done", "touch b; sleep 60")
    first, second = run_jobs(jobs, type="slurm", memory_gb=0.1)
    thread.join()
    assert first == 0
    assert second != 0


@pytest.mark.slow
def test_slurm_job_does_not_inherit_the_enclosing_allocation(slurm, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "300")
    monkeypatch.setenv("SLURM_CPU_BIND", "mask_cpu:0xF00000000")
    monkeypatch.setenv("SBATCH_WCKEY", "from-profile")
    script = '[ -z "$SLURM_MEM_PER_CPU" ] && [ "$SBATCH_WCKEY" = from-profile ] && exit 3'
    assert run_jobs(make_jobs(script), type="slurm", memory_gb=0.1) == [3]
    assert os.environ["SLURM_MEM_PER_CPU"] == "300"


@pytest.mark.slow
def test_held_slurm_job_is_cancelled_after_the_timeout(slurm, monkeypatch, capsys):
    monkeypatch.setattr("emergent_builtins.executors.slurm.HOLD_TIMEOUT_S", 0)
    options = {"additional_parameters": {"hold": True}}
    assert run_jobs(make_jobs("true", "true"), type="slurm", memory_gb=0.1, options=options) == [1, 1]
    assert "JobHeldUser" in capsys.readouterr().err
    assert "JobHeldUser" in Path("1.log").read_text()
    assert not list_job_ids()


def test_slurm_queue_passes_the_cluster_to_every_command(monkeypatch):
    outputs = {"squeue": "CLUSTER: west\n7_0|RUNNING|1|None", "scancel": "", "scontrol": "MaxArraySize = 40"}
    for program, output in outputs.items():
        Path(program).write_text(f"#!/bin/sh\necho $1 >> first_arguments; echo '{output}'")
        Path(program).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    slurm_queue = SlurmQueue("study", "west")
    assert slurm_queue.list_unfinished() == {"7_0": None}
    assert slurm_queue.get_max_array_size() == 40
    slurm_queue.cancel()
    assert Path("first_arguments").read_text().split() == ["--clusters=west"] * 3


@pytest.mark.slow
def test_slurm_cancels_only_the_jobs_that_a_killed_sweep_left(slurm):
    held = {"type": "slurm", "memory_gb": 0.1, "options": {"additional_parameters": {"hold": True}}}
    job = "emergent.Job(['true'], Path.cwd(), Path.cwd() / 'a.log', 1)"
    script = f"import emergent; from pathlib import Path; next(emergent.create('executor', {held}).run([{job}]))"
    unrelated_ids = subprocess.check_output(["sbatch", "--parsable", "--hold", "--wrap=true"], text=True).split()
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        wait_until(lambda: len(list_job_ids()) == 2)
        process.kill()
    assert run_jobs(make_jobs("true"), type="slurm", memory_gb=0.1) == [0]
    assert list_job_ids() == unrelated_ids


@pytest.mark.parametrize(
    ("settings", "full_key", "token"),
    [
        ({"memory_gb": 2, "options": {"mem_per_cpu": "1G"}}, "memory_gb", "mem_per_cpu"),
        ({"options": {"time": "01:00:00"}}, "options.time", "executor.minutes"),
        ({"options": {"nodes": 2}}, "options.nodes", "2"),
        ({"options": {"setup": "module load cuda"}}, "options.setup", "module load cuda"),
        ({"options": {"additional_parameters": {"clusters": "east,west"}}}, "options", "east,west"),
    ],
)
def test_invalid_slurm_option_is_rejected(settings, full_key, token, monkeypatch):
    monkeypatch.setattr("shutil.which", str)
    with pytest.raises(ConfigError, match=token) as raised:
        emergent.create("executor", {"type": "slurm"} | settings)
    assert raised.value.full_key == full_key
