"""A Ray cluster on loopback that contacts no other address: ray_cluster.py FOLDER CPUS... starts a node for each count.

Run it with environment() added. It writes FOLDER/address, and ends with all its processes when its input does.
"""

import os
import secrets
import signal
import sys
from pathlib import Path


def environment():
    """For the cluster, and for all that joins it."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this keeps Ray on loopback anywhere. Else it finds its address by a route to public DNS.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
        "RAY_enable_metrics_collection": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }


def without_dashboard_agent(start_process):
    """A node insists on a process in its place, and on its ports. -1 is how Ray says that one is not in use."""
    from ray import _raylet

    def start(command, *arguments, **options):
        flags = {word.partition("=")[0]: word.partition("=")[2] for word in command}
        if agent := flags.get("--dashboard_agent_command"):
            for name in ["METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"]:
                port = getattr(_raylet, f"{name}_PORT_NAME")
                _raylet.persist_port(flags["--session_dir"], flags["--node_id"], port, -1)
            command = [word.replace(agent, 'sh -c "sleep infinity" agent') for word in command]
        return start_process(command, *arguments, **options)

    return start


def start_nodes(folder, cpus):
    from ray._private import services
    from ray._private.accelerators import get_all_accelerator_resource_names
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    # Even without a dashboard and usage statistics, that process would ask the clouds' metadata servers.
    assert Node.start_api_server
    Node.start_api_server = lambda *arguments, **options: None
    services.start_ray_process = without_dashboard_agent(services.start_ray_process)

    nodes = []
    for count in cpus:
        parameters = RayParams(
            node_ip_address="127.0.0.1",
            gcs_address=nodes[0].gcs_address if nodes else None,
            num_cpus=int(count),
            # An accelerator with a count is not looked for.
            num_gpus=0,
            resources=dict.fromkeys(get_all_accelerator_resource_names() - {"GPU"}, 0),
            object_store_memory=int(os.environ.get("STORE_BYTES", 100e6)),
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            temp_dir=folder,
        )
        nodes.append(Node(parameters, head=not nodes, shutdown_at_exit=False, spawn_reaper=False))
    return nodes


if __name__ == "__main__":
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    os.setpgid(0, 0)
    try:
        nodes = start_nodes(sys.argv[1], sys.argv[2:])
        Path(sys.argv[1], "draft").write_text(nodes[0].gcs_address)
        Path(sys.argv[1], "draft").rename(Path(sys.argv[1], "address"))
        sys.stdin.read()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os.killpg(0, signal.SIGKILL)
