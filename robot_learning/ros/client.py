"""Talk to running nodes."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from std_srvs.srv import Trigger

from robot_learning.errors import RunError
from robot_learning.ros.table import NODES, dds_environment

TIMEOUT = 5.0
LISTENING = 1.3
"""[s] after the first word: every node reports once a second."""


@contextmanager
def command_node(namespace: str) -> Iterator[Any]:
    os.environ.update(dds_environment())
    rclpy.init(args=[])
    try:
        yield rclpy.create_node(f"command_{os.getpid()}", namespace=namespace, enable_rosout=False)
    finally:
        rclpy.try_shutdown()


def _absent(namespace: str) -> RunError:
    return RunError(f"No node answers in {namespace}. Are they running, with this --namespace and ROS_DOMAIN_ID?")


def call(namespace: str, service: str) -> tuple[bool, str]:
    """Return the answer of one of the nodes' services."""
    with command_node(namespace) as node:
        client, end = node.create_client(Trigger, service), time.monotonic() + TIMEOUT
        # An answer is lost if the guard has not yet discovered this client. Asking again is harmless.
        while (left := end - time.monotonic()) > 0 and client.wait_for_service(timeout_sec=left):
            answer = client.call_async(Trigger.Request())
            rclpy.spin_until_future_complete(node, answer, timeout_sec=1.0)
            if answer.done():
                return answer.result().success, answer.result().message
    raise _absent(namespace)


def statuses(message: DiagnosticArray, namespace: str) -> dict[str, dict[str, str]]:
    """Return the summary and the figures of each of our nodes in a message."""
    return {
        own.name.rpartition("/")[2]: {"summary": own.message} | {pair.key: pair.value for pair in own.values}
        for own in message.status
        if own.name.rpartition("/")[0] == namespace.rstrip("/") and own.hardware_id in ("simulated", "real")
    }


def status(namespace: str) -> dict[str, dict[str, str]]:
    """Return each node's summary and figures."""
    nodes: dict[str, dict[str, str]] = {}
    end = deadline = time.monotonic() + TIMEOUT

    def note(message: DiagnosticArray) -> None:
        nonlocal end
        if found := statuses(message, namespace):
            end = end if nodes else time.monotonic() + LISTENING
            nodes.update(found)

    with command_node(namespace) as node:
        node.create_subscription(DiagnosticArray, "/diagnostics", note, 50)
        while (now := time.monotonic()) < deadline:
            rclpy.spin_once(node, timeout_sec=0.1)
            known = {name for name, space in node.get_node_names_and_namespaces() if space == namespace}
            if now > end and known & set(NODES) <= set(nodes):
                break
    if not nodes:
        raise _absent(namespace)
    return dict(sorted(nodes.items()))
