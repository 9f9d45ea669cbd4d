import static java.util.Map.entry;
import static org.apache.rocketmq.client.apis.consumer.FilterExpression.SUB_ALL;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.ConsumeResultSuspend;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.OffsetOption;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Each scenario gets its name, which it uses for its topic and group. */
public class Suite extends Harness {
  static final List<String> NUMBERS = List.of("0", "1", "2", "3", "4");

  public static void main(String[] args) throws Exception {
    run(Map.ofEntries(
        entry("fields", Suite::fields),
        entry("refusals", Suite::refusals),
        entry("transactions", Suite::transactions),
        entry("delayAndRecall", Suite::delayAndRecall),
        entry("invisibleTime", Suite::invisibleTime),
        entry("filters", Suite::filters),
        entry("pushKeepsOrder", Suite::pushKeepsOrder),
        entry("pushRetries", name -> retries(name, false)),
        entry("fifoPushRetries", name -> retries(name, true)),
        entry("liteSimple", Suite::liteSimple),
        entry("liteSuspend", Suite::liteSuspend),
        entry("liteExclusive", Suite::liteExclusive)));
    run(Map.of("restarts", Suite::restarts));
    System.out.println("done");
    Runtime.getRuntime().halt(0); // closing a push consumer waits for its long poll
  }

  static void fields(String name) throws Exception {
    var plaintext = configuration(SECRET).enableSsl(false).build();
    try (var consumer = simple(name, name, SUB_ALL);
        var sender = CLIENTS.newProducerBuilder().setClientConfiguration(plaintext).setTopics(name).build()) {
      byte[] body = new byte[4 << 20];
      new Random(1).nextBytes(body);
      var sent = sender.send(
          message(name, "replaced").setBody(body).setTag("paid").setKeys("k1", "k2").setPriority(3).addProperty("region", "eu").build());
      var got = take(consumer);
      equal(got.getBody(), ByteBuffer.wrap(body));
      equal(
          List.of(got.getMessageId(), got.getTag().get(), List.copyOf(got.getKeys()), got.getPriority().get(), got.getProperties()),
          List.of(sent.getMessageId(), "paid", List.of("k1", "k2"), 3, Map.of("region", "eu")));
      failsWith("40013", () -> consumer.ack(got));
    }
  }

  static void refusals(String name) throws Exception {
    failsWith("secret is wrong",
        () -> CLIENTS.newProducerBuilder().setClientConfiguration(configuration("wrong").build()).setTopics(name).build());
  }

  static void transactions(String name) throws Exception {
    var consumer = simple(name, name, SUB_ALL);
    var sender = CLIENTS.newProducerBuilder().setClientConfiguration(CONFIG).setTopics(name)
        .setTransactionChecker(half -> body(half).contains("kept") ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK).build();
    var rolledBack = sender.beginTransaction();
    sender.send(message(name, "rolled back").build(), rolledBack);
    rolledBack.rollback();
    var committed = sender.beginTransaction();
    var sent = sender.send(message(name, "kept").build(), committed);
    committed.commit();
    equal(take(consumer).getMessageId(), sent.getMessageId());
    for (String orphan : List.of("dropped orphan", "kept orphan")) {
      sender.send(message(name, orphan).build(), sender.beginTransaction());
    }
    equal(body(take(consumer)), "kept orphan");
    until("the transactions to end", () -> api("GET", "/topics/" + name + "/transactions", "").contains("\"items\":[]"));
    drained(name, name);
  }

  static void delayAndRecall(String name) throws Exception {
    var consumer = simple(name, name, SUB_ALL);
    var sender = producer(name);
    var recalled = sender.send(message(name, "recalled").setDeliveryTimestamp(System.currentTimeMillis() + 600_000).build());
    equal(sender.recallMessage(name, recalled.getRecallHandle()).getMessageId(), recalled.getMessageId());
    long due = System.currentTimeMillis() + 2000;
    sender.send(message(name, "late").setDeliveryTimestamp(due).build());
    equal(body(take(consumer)), "late");
    equal(System.currentTimeMillis() >= due, true);
    drained(name, name);
  }

  static void invisibleTime(String name) throws Exception {
    var consumer = simple(name, name, SUB_ALL);
    producer(name).send(message(name, "again").build());
    consumer.changeInvisibleDuration(next(consumer), Duration.ofSeconds(1));
    var second = next(consumer);
    equal(second.getDeliveryAttempt(), 2);
    consumer.changeInvisibleDuration(second, MINUTE);
    consumer.ack(second);
    drained(name, name);
  }

  static void filters(String name) throws Exception {
    var consumer = simple(name, name, new FilterExpression("n > 1 AND TAGS = 'a'", FilterExpressionType.SQL92));
    var sender = producer(name);
    for (String body : List.of("a1", "b2", "a3")) {
      sender.send(message(name, body).setTag(body.substring(0, 1)).addProperty("n", body.substring(1)).build());
    }
    equal(body(take(consumer)), "a3");
    drained(name, name);
    var bad = simple(name, "bad", new FilterExpression("a LIKE 'x'", FilterExpressionType.SQL92));
    failsWith("invalid SQL92 filter at position 3", () -> bad.receive(1, MINUTE));
  }

  static void pushKeepsOrder(String name) throws Exception {
    var listener = new Listener();
    push(name, name, listener);
    var sender = producer(name);
    for (String n : NUMBERS) {
      sender.send(message(name, n).setMessageGroup("g").build());
    }
    equal(listener.heard(5), NUMBERS);
  }

  static void retries(String name, boolean fifo) throws Exception {
    api("PUT", "/topics/" + name, "{}");
    api("PUT", "/topics/" + name + "/groups/" + name, "{\"maxAttempts\":2,\"fifo\":" + fifo + "}");
    var listener = new Listener();
    push(name, name, listener);
    var sender = producer(name);
    var sent = sender.send(message(name, "bad").setMessageGroup("g").build());
    sender.send(message(name, "good").setMessageGroup("g").build());
    equal(listener.heard(3), List.of("bad", "bad", "good"));
    equal(take(simple("%DLQ%" + name, "undertaker", SUB_ALL)).getMessageId(), sent.getMessageId());
  }

  static void liteSimple(String name) throws Exception {
    var sender = producer(name);
    for (String n : NUMBERS) {
      sender.send(message(name, n).setLiteTopic("mine").build());
    }
    sender.send(message(name, "other").setLiteTopic("other").build());
    try (var consumer = CLIENTS.newLiteSimpleConsumerBuilder().setClientConfiguration(CONFIG).setConsumerGroup(name)
        .bindTopic(name).setAwaitDuration(Duration.ofSeconds(1)).build()) {
      consumer.subscribeLite("mine", OffsetOption.ofTailN(2));
      List<String> got = new ArrayList<>();
      until("the last two", () -> {
        for (MessageView message : consumer.receive(10, MINUTE)) {
          got.add(body(message));
          consumer.ack(message);
        }
        return got.size() >= 2;
      });
      equal(got, List.of("3", "4"));
    }
  }

  static void liteSuspend(String name) throws Exception {
    var listener = new Listener() {
      @Override
      public ConsumeResult consume(MessageView message) {
        var result = super.consume(message);
        return seen.size() == 1 ? ConsumeResultSuspend.of(Duration.ofMillis(100)) : result;
      }
    };
    litePush(name, name, listener).subscribeLite("s");
    var sender = producer(name);
    sender.send(message(name, "0").setLiteTopic("s").build());
    sender.send(message(name, "1").setLiteTopic("s").build());
    equal(listener.heard(3), List.of("0", "0", "1"));
    equal(listener.seen.get(1).getDeliveryAttempt(), 1);
  }

  static void liteExclusive(String name) throws Exception {
    api("PUT", "/topics/" + name, "{\"type\":\"lite\"}");
    api("PUT", "/topics/" + name + "/groups/" + name, "{\"exclusive\":true}");
    Listener lost = new Listener();
    Listener won = new Listener();
    var loser = litePush(name, name, lost);
    loser.subscribeLite("s");
    litePush(name, name, won).subscribeLite("s");
    until("the loser to be told", () -> loser.getLiteTopicSet().equals(Set.of()));
    var sender = producer(name);
    for (String n : NUMBERS) {
      sender.send(message(name, n).setLiteTopic("s").build());
    }
    equal(won.heard(5), NUMBERS);
    equal(lost.seen, List.of());
  }

  static void restarts(String name) throws Exception {
    String lite = name + "Lite";
    Listener pushed = new Listener();
    Listener selective = new Listener();
    var puller = simple(name, "simple", SUB_ALL);
    push(name, "push", pushed);
    litePush(lite, "lite", selective).subscribeLite("s");
    var sender = producer(name);
    for (String how : List.of("kill", "stop")) {
      sender.send(message(name, "held").build());
      var held = next(puller);
      // A lease that the server died with would take half a minute to run out.
      drained(name, "push");
      drained(lite, "lite");
      restart(how);
      reconnected(() -> puller.ack(held));
      reconnected(() -> sender.send(message(name, how).build()));
      sender.send(message(lite, how).setLiteTopic("s").build());
      equal(body(take(puller)), how);
      until("the push consumers", () -> bodies(pushed.seen).contains(how) && bodies(selective.seen).contains(how));
    }
  }

  static void reconnected(Step step) throws Exception {
    until("a reconnection", () -> failure(step).isEmpty());
  }
}
