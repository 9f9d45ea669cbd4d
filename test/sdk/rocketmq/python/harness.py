"""What the scenarios share. test/rocketmq/suite_test.go says what this program prints and reads."""

import asyncio
import base64
import json
import os
import sys
import time
import traceback
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from rocketmq import (
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    LitePushConsumer,
    Message,
    MessageListener,
    Producer,
    PushConsumer,
    SimpleConsumer,
)
from rocketmq.v5.client.connection import RpcClient
from rocketmq.v5.util import Misc

# The client finds its own address by pointing a socket at a public one, unless it is cached.
Misc._Misc__LOCAL_IP = "127.0.0.1"

KEY_ID, SECRET = os.environ["KURIR_ACCESS_KEY_ID"], os.environ["KURIR_ACCESS_KEY_SECRET"]
CONFIG = ClientConfiguration(os.environ["ROCKETMQ_ENDPOINT"], Credentials(KEY_ID, SECRET), request_timeout=30)
PATIENCE = 90


def say(line):
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def run(*scenarios):
    def one(scenario):
        started = time.monotonic()
        try:
            scenario(scenario.__name__)
            say(f"ok {scenario.__name__} ({time.monotonic() - started:.1f} s)")
        except Exception:
            say(f"failed {scenario.__name__}: {traceback.format_exc()}")

    with ThreadPoolExecutor(len(scenarios)) as pool:
        pool.map(one, scenarios)


def restart(how):
    say(how)
    sys.stdin.readline()


def equal(got, want):
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def failure(call):
    """Return the text of the exception that call raises."""
    try:
        call()
    except Exception as error:
        return str(error)
    return ""


def until(what, check):
    end = time.monotonic() + PATIENCE
    while not check():
        if time.monotonic() > end:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.05)


def api(method, path, body=None):
    request = urllib.request.Request(
        f"{os.environ['KURIR_ENDPOINT']}/v1{path}",
        method=method,
        data=None if body is None else json.dumps(body).encode(),
        headers={
            "Authorization": "Basic " + base64.b64encode(f"{KEY_ID}:{SECRET}".encode()).decode(),
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def drained(topic, group):
    until(
        f"{group} to be empty", lambda: api("GET", f"/topics/{topic}/groups/{group}")["status"]["backlog"]["total"] == 0
    )


def start(client):
    # The client sets this thread's loop only if none of its own threads opens the channel first.
    asyncio.set_event_loop(RpcClient.get_channel_io_loop())
    client.startup()
    return client


class Sender:
    def __init__(self, topic):
        self.topic, self.client = topic, start(Producer(CONFIG, (topic,)))

    def post(self, body, properties=None, **fields):
        message = Message()
        message.topic, message.body = self.topic, body if isinstance(body, bytes) else body.encode()
        for name, value in fields.items():
            setattr(message, name, value)
        for name, value in (properties or {}).items():
            message.add_property(name, value)
        return self.client.send(message)


class Listener(MessageListener):
    """Keeps each message that it is handed, and fails those whose body is "bad"."""

    def __init__(self):
        self.seen = []

    def consume(self, message):
        self.seen.append(message)
        return ConsumeResult.FAILURE if message.body == b"bad" else ConsumeResult.SUCCESS

    def heard(self, count):
        until(f"{count} pushed messages", lambda: len(self.seen) >= count)
        return bodies(self.seen)


def simple(topic, group, expression=None):
    return start(SimpleConsumer(CONFIG, group, {topic: expression or FilterExpression()}, await_duration=1))


def push(topic, group):
    listener = Listener()
    listener.client = start(PushConsumer(CONFIG, group, listener, {topic: FilterExpression()}))
    return listener


def lite_push(topic, group, lite_topic):
    listener = Listener()
    listener.client = start(LitePushConsumer(CONFIG, group, topic, listener))
    listener.client.subscribe_lite(lite_topic)
    return listener


def bodies(messages):
    return [message.body.decode() for message in messages]


def take(consumer, count, ack=True):
    messages = []

    def enough():
        for message in consumer.receive(count - len(messages), 60):
            messages.append(message)
            if ack:
                consumer.ack(message)
        return len(messages) == count

    until(f"{count} messages", enough)
    return messages
