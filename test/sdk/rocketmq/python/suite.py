"""Each scenario gets its name, which it uses for its topic and group."""

import os
import time

from harness import (
    CONFIG,
    Sender,
    api,
    bodies,
    drained,
    equal,
    failure,
    lite_push,
    push,
    restart,
    run,
    say,
    simple,
    start,
    take,
    until,
)
from rocketmq import FilterExpression, LiteSimpleConsumer, Message, Producer, TransactionChecker, TransactionResolution
from rocketmq.grpc_protocol import FilterType

NUMBERS = [str(n) for n in range(5)]


def fields(name):
    consumer, sender = simple(name, name), Sender(name)
    body = os.urandom(4 << 20)
    sent = sender.post(body, {"città": "Milano"}, tag="paid", keys="k1")
    [got] = take(consumer, 1)
    equal(got.body == body and not got.corrupted, True)
    equal((got.message_id, got.tag, got.keys, got.properties), (sent.message_id, "paid", {"k1"}, {"città": "Milano"}))
    equal("40013" in failure(lambda: consumer.ack(got)), True)
    consumer.shutdown()
    sender.client.shutdown()


class Checker(TransactionChecker):
    def check(self, message):
        return TransactionResolution.COMMIT if b"kept" in message.body else TransactionResolution.ROLLBACK


def transactions(name):
    consumer, sender = simple(name, name), start(Producer(CONFIG, (name,), Checker()))

    def begin(body):
        message, transaction = Message(), sender.begin_transaction()
        message.topic, message.body = name, body
        sender.send(message, transaction)
        return transaction

    begin(b"rolled back").rollback()
    begin(b"kept").commit()
    equal(bodies(take(consumer, 1)), ["kept"])
    begin(b"dropped orphan")
    begin(b"kept orphan")
    equal(bodies(take(consumer, 1)), ["kept orphan"])
    until("the transactions to end", lambda: api("GET", f"/topics/{name}/transactions")["items"] == [])
    drained(name, name)


def delay_and_recall(name):
    consumer, sender = simple(name, name), Sender(name)
    recalled = sender.post("recalled", delivery_timestamp=int(time.time()) + 600)
    equal(sender.client.recall_message(name, recalled.recall_handle), recalled.message_id)
    due = int(time.time()) + 3
    sender.post("late", delivery_timestamp=due)
    equal(bodies(take(consumer, 1)), ["late"])
    equal(time.time() >= due, True)
    drained(name, name)


def invisible_time(name):
    consumer = simple(name, name)
    Sender(name).post("again")
    consumer.change_invisible_duration(take(consumer, 1, ack=False)[0], 1)
    [second] = take(consumer, 1, ack=False)
    equal(second.delivery_attempt, 2)
    consumer.change_invisible_duration(second, 120)
    consumer.ack(second)
    drained(name, name)


def filters(name):
    consumer, sender = simple(name, name, FilterExpression("n > 1 AND TAGS = 'a'", FilterType.SQL)), Sender(name)
    for tag, n in ("a1", "b2", "a3"):
        sender.post(tag + n, {"n": n}, tag=tag)
    equal(bodies(take(consumer, 1)), ["a3"])
    drained(name, name)
    bad = simple(name, "bad", FilterExpression("a LIKE 'x'", FilterType.SQL))
    equal("invalid SQL92 filter at position 3" in failure(lambda: bad.receive(1, 10)), True)


def push_keeps_order(name):
    consumer, sender = push(name, name), Sender(name)
    for n in NUMBERS:
        sender.post(n, message_group="g")
    equal(consumer.heard(5), NUMBERS)


def retries(name, fifo):
    api("PUT", f"/topics/{name}", {})
    api("PUT", f"/topics/{name}/groups/{name}", {"maxAttempts": 2, "fifo": fifo})
    consumer, dead, sender = push(name, name), simple(f"%DLQ%{name}", "undertaker"), Sender(name)
    sent = sender.post("bad", message_group="g")
    sender.post("good", message_group="g")
    equal(consumer.heard(3), ["bad", "bad", "good"])
    equal(take(dead, 1)[0].message_id, sent.message_id)


def push_retries(name):
    retries(name, fifo=False)


def fifo_push_retries(name):
    retries(name, fifo=True)


def lite_consumers(name):
    pushed, sender = lite_push(name, "push", "a"), Sender(name)
    puller = start(LiteSimpleConsumer(name, CONFIG, "simple", await_duration=1))
    # This kind of consumer starts without waiting for its quota.
    until("the subscription", lambda: not failure(lambda: puller.subscribe_lite("b")))
    for n in NUMBERS:
        sender.post(n, lite_topic="a")
    sender.post("for b", lite_topic="b")
    equal(pushed.heard(5), NUMBERS)
    equal([(m.lite_topic, m.body) for m in take(puller, 1)], [("b", b"for b")])


def restarts(name):
    lite = name + "_lite"
    puller, pushed, selective = simple(name, "simple"), push(name, "push"), lite_push(lite, "lite", "s")
    sender, lite_sender = Sender(name), Sender(lite)

    def reconnected(call):
        until("a reconnection", lambda: not failure(call))

    def carry_on(how):
        sender.post("held")
        [held] = take(puller, 1, ack=False)
        # A lease that the server died with would take half a minute to run out.
        drained(name, "push")
        drained(lite, "lite")
        restart(how)
        reconnected(lambda: puller.ack(held))
        reconnected(lambda: sender.post(how))
        reconnected(lambda: lite_sender.post(how, lite_topic="s"))
        equal(bodies(take(puller, 1)), [how])
        until("the push consumers", lambda: how in bodies(pushed.seen) and how in bodies(selective.seen))

    carry_on("kill")
    carry_on("stop")


run(
    fields,
    transactions,
    delay_and_recall,
    invisible_time,
    filters,
    push_keeps_order,
    push_retries,
    fifo_push_retries,
    lite_consumers,
)
run(restarts)
say("done")
os._exit(0)  # the clients' threads would keep the program alive
