"""Wait for a node's messages and timers, and run their callbacks.

rclpy's executor gathers and locks every entity anew for each message, which costs more than a control
step. This keeps one of rclpy's wait sets, and leaves only services and actions to the executor.
"""

import time
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation

IDLE = 0.02
"""The longest wait [s], and the period at which an action server is served."""


class _NotForTheExecutor(CallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False

    def beginning_execution(self, entity: Any) -> bool:
        return False

    def ending_execution(self, entity: Any) -> None:
        pass


class Spinner:
    """Messages are served in the order of their subscriptions, and before timers."""

    def __init__(self, node: Any) -> None:
        self._node, self._executor, self._group = (
            node,
            SingleThreadedExecutor(context=node.context),
            _NotForTheExecutor(),
        )
        self._executor.add_node(node)
        self._served_at = 0.0
        self._sizes: tuple[int, ...] = ()
        self.refresh()

    def refresh(self) -> None:
        """Take up timers, subscriptions and clients that were made since."""
        node = self._node
        self._subscriptions, self._timers = list(node.subscriptions), list(node.timers)
        self._services, self._clients = list(node.services), list(node.clients)
        for entity in (*self._subscriptions, *self._timers):
            entity.callback_group = self._group
        sizes = len(self._subscriptions), 0, len(self._timers), len(self._clients), len(self._services), 0
        if sizes != self._sizes:
            self._sizes, self._set = sizes, rclpy_implementation.WaitSet(*sizes, node.context.handle)

    def _serve(self, subscription: Any) -> None:
        """Take one message; or all that wait, if the node has something to do once it has caught up with them."""
        caught_up = self._node.caught_up.get(subscription)
        for _ in range(subscription.qos_profile.depth if caught_up else 1):
            if not (taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)):
                break
            subscription.callback(taken[0])
        if caught_up:
            caught_up()

    def spin_once(self) -> None:
        """Wait until something is ready, and serve all that is."""
        waits = self._set
        waits.clear_entities()
        for add, entities in (
            (waits.add_subscription, self._subscriptions),
            (waits.add_timer, self._timers),
            (waits.add_service, self._services),
            (waits.add_client, self._clients),
        ):
            for entity in entities:
                add(entity.handle)
        waits.wait(int(IDLE * 1e9))
        for i, subscription in enumerate(self._subscriptions):
            if waits.is_ready("subscription", i):
                self._serve(subscription)
        for i, timer in enumerate(self._timers):
            if waits.is_ready("timer", i) and timer.handle.is_timer_ready():  # A callback may have cancelled it.
                timer.handle.call_timer()
                timer.callback()
        asked = waits.get_ready_entities("service") or waits.get_ready_entities("client")
        now = time.monotonic()
        if asked or now - self._served_at > (IDLE if self._node.serves_action else 1.0):
            self._served_at = now
            for _ in range(4 if asked or self._node.serves_action else 1):  # An answer's callback is a task of its own.
                self._executor.spin_once(timeout_sec=0)
            self.refresh()
