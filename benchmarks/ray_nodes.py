"""A Ray cluster on loopback, for tests: for each home folder that is given, a node that claims to have one GPU.

Prints its address and the process id of each node, and stops them when its input ends.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running(*homes):
    """In a session of its own, as Ray ends its process group when its starter goes."""
    words = [sys.executable, __file__, *map(str, homes)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        yield json.loads(process.stdout.readline())


def main():
    from ray.cluster_utils import Cluster

    from voirdire.judges.cluster.connection import restrict_to_loopback

    with restrict_to_loopback():
        cluster, nodes = Cluster(enable_token_auth=False), []
        try:
            for home in sys.argv[1:]:
                os.environ["HOME"] = home
                head = {} if nodes else {"include_dashboard": False, "no_monitor": True}
                nodes.append(cluster.add_node(num_cpus=1, num_gpus=1, include_log_monitor=False, **head))
            raylets = [node.all_processes["raylet"][0].process.pid for node in nodes]
            print(json.dumps({"address": cluster.address, "raylets": raylets}), flush=True)
            sys.stdin.read()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main()
