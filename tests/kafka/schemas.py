"""Orders what confluent-kafka's own serializers write, across changes of schema, and through a kill with the registry down.

Usage: schemas.py STREAMSORT. It runs on the cluster at KAFKA_BOOTSTRAP, or else on librdkafka's mock. The registry is a stand-in.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

START = datetime(2024, 5, 1, 12, tzinfo=UTC)
LOGIN = "sorter:p@ss/w0rd"


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Requests)
        self.schemas, self.subjects, self.is_down = [], {}, False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def version(self, subject, number):
        id = self.subjects[subject][number - 1]
        return {**self.schemas[id - 1], "subject": subject, "version": number, "id": id}


class Requests(BaseHTTPRequestHandler):
    def answer(self):
        registry, path = self.server, [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        if self.headers["Authorization"] != "Basic " + base64.b64encode(LOGIN.encode()).decode():
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if self.command == "POST":
            schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if schema.get("schemaType") == "AVRO":
                del schema["schemaType"]
            registry.schemas += [schema] * (schema not in registry.schemas)
            id, versions = registry.schemas.index(schema) + 1, registry.subjects.setdefault(path[1], [])
            versions += [id] * (id not in versions)
            return 200, registry.version(path[1], versions.index(id) + 1)
        if path[0] == "subjects":
            return 200, registry.version(path[1], int(path[3]))
        if path[0] == "schemas" and 0 < int(path[2]) <= len(registry.schemas):
            return 200, registry.schemas[int(path[2]) - 1]
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def do_GET(self):
        if not self.server.is_down:
            status, body = self.answer()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def avro(client, version):
    """Each version has one more field before `meta`, which is a reference."""
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    meta = Schema(json.dumps({"type": "record", "name": "shop.Meta", "fields": [at]}), "AVRO")
    client.register_schema("meta", meta)
    price = {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}
    extra = [{"name": f"extra{n}", "type": ["null", "string"], "default": None} for n in range(version)]
    fields = [*extra, {"name": "n", "type": "long"}, price, {"name": "meta", "type": ["null", "shop.Meta"]}]
    text = json.dumps({"type": "record", "name": "shop.Order", "fields": fields})
    serializer = AvroSerializer(client, Schema(text, "AVRO", [SchemaReference("shop.Meta", "meta", 1)]))
    return serializer, lambda n, at: {"extra0": "x", "n": n, "price": Decimal("1.50"), "meta": {"at": at}}


def protobuf(client, version):
    """The message is the second of its file, and `meta` comes from another file."""
    pool, types = descriptor_pool.DescriptorPool(), descriptor_pb2.FieldDescriptorProto
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)

    def add(name, imports, messages):
        file = descriptor_pb2.FileDescriptorProto(name=name, package="shop", syntax="proto3", dependency=imports)
        for message, fields in messages.items():
            own = file.message_type.add(name=message)
            for number, (field, kind) in enumerate(fields.items(), 1):
                kind = {"type": types.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
                own.field.add(name=field, number=number, label=types.LABEL_OPTIONAL, **kind)
        pool.AddSerializedFile(file.SerializeToString())

    add("common/meta.proto", ["google/protobuf/timestamp.proto"], {"Meta": {"at": ".google.protobuf.Timestamp"}})
    extra = {f"extra{n}": types.TYPE_STRING for n in range(version)}
    add(
        "order.proto",
        ["common/meta.proto"],
        {"Other": {}, "Order": {"n": types.TYPE_INT64, "meta": ".shop.Meta", **extra}},
    )
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))
    return ProtobufSerializer(order, client), lambda n, at: order(n=n, meta={"at": at}, extra0="x")


def json_schema(client, version):
    properties = {"n": {"type": "integer"}, **{f"extra{n}": {"type": "string"} for n in range(version)}}
    serializer = JSONSerializer(json.dumps({"title": "Order", "type": "object", "properties": properties}), client)
    return serializer, lambda n, at: {"n": n, "meta": {"at": at.isoformat()}}


def eventually(what, is_true):
    deadline = time.monotonic() + 120
    while not is_true():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def check(binary, servers, producer, make, has_journal):
    registry, name = Registry(), uuid.uuid4().hex
    topics = source, sink, state = [f"{name}-{topic}" for topic in ["in", "out", "state"]]
    admin = AdminClient({"bootstrap.servers": servers})
    if "KAFKA_BOOTSTRAP" in os.environ:
        replicas = min(3, len(admin.list_topics().brokers))
        [made.result() for made in admin.create_topics([NewTopic(own, 1, replicas) for own in [source, sink]]).values()]
    else:
        [producer.list_topics(topic) for topic in topics]
    address = f"127.0.0.1:{registry.server_port}"
    client = SchemaRegistryClient({"url": f"http://{address}", "basic.auth.user.info": LOGIN})
    versions, context = (
        [make(client, version) for version in [1, 2, 3]],
        SerializationContext(source, MessageField.VALUE),
    )
    values = []
    for n in range(400):
        serializer, event = versions[2 if n >= 300 else 1 if n >= 105 else 0]
        values.append(serializer(event(n, START + timedelta(milliseconds=n)), context))

    def send(numbers):
        for n in numbers:
            producer.produce(source, values[n // 10 * 10 + 9 - n % 10], partition=0)
        producer.flush()

    reader, got = Consumer({"bootstrap.servers": servers, "group.id": name, "enable.auto.commit": False}), []

    def has(count):
        got.extend(record.value() for record in reader.consume(500, 0.1) if not record.error())
        return len(got) >= count

    with tempfile.TemporaryDirectory() as folder:
        log, kafka = Path(folder, "log"), f"type = 'kafka'\nbootstrap_servers = '{servers}'\n"
        reading = f"[source]\n{kafka}topic = '{source}'\nschema_registry = 'http://{LOGIN}@{address}'\n"
        order, journal = "[[transforms]]\nsort_paths = ['.meta.at']\n", "data_dir = 'data'" * has_journal
        Path(folder, "print.toml").write_text(f"{reading}until = '0s'\n{order}type = 'sort'")
        Path(folder, "worker.toml").write_text(
            f"{journal}\n{reading}group_id = '{name}'\nstate_topic = '{state}'\n"
            "librdkafka_options.'session.timeout.ms' = 6000\n"
            f"{order}type = 'reorder'\nmax_events = 10\nmax_hold = 'off'\n[[sinks]]\n{kafka}topic = '{sink}'"
        )

        def start():
            return subprocess.Popen([binary, "run", "-c", "worker.toml"], cwd=folder, stderr=log.open("a"))

        worker = start()
        try:
            send(range(200))
            reader.assign([TopicPartition(sink, 0, 0)])
            eventually("the first records", lambda: has(190))
            # The mock shows what was not committed, and a journal sends again what was not confirmed.
            time.sleep(2)
            registry.is_down = True
            worker.kill()
            worker.wait()
            send(range(200, 400))
            worker = start()
            # A group has the schemas that it has met in its state. A journal has them with its events.
            eventually("records of known schemas", lambda: has(190 if has_journal else 290))
            eventually("the warning", lambda: "its records wait" in log.read_text())
            registry.is_down = False
            eventually("the last records", lambda: has(390))
            assert got == values[:390]
            assert not any(word in log.read_text() for word in ["error:", "passed on at once", "w0rd"])
        except BaseException:
            print(log.read_text())
            raise
        finally:
            worker.kill()
            worker.wait()
        printed = subprocess.run([binary, "run", "-c", "print.toml"], cwd=folder, stdout=subprocess.PIPE, check=True)
        events = [json.loads(line) for line in printed.stdout.splitlines()]
        assert [event["n"] for event in events] == list(range(400))
        assert datetime.fromisoformat(events[7]["meta"]["at"]) == START + timedelta(milliseconds=7)
    if "KAFKA_BOOTSTRAP" in os.environ:
        [gone.exception() for gone in admin.delete_topics(topics).values()]
    print(f"{make.__name__} in a {'journal' if has_journal else 'group'}: {events[7]}")


def main():
    servers = os.environ.get("KAFKA_BOOTSTRAP")
    producer = Producer({"bootstrap.servers": servers} if servers else {"test.mock.num.brokers": 1})
    broker = next(iter(producer.list_topics().brokers.values()))
    arguments = (Path(sys.argv[1]).resolve(), f"{broker.host}:{broker.port}", producer)
    with ThreadPoolExecutor(3) as pool:
        cases = [(make, has_journal) for make in [avro, protobuf, json_schema] for has_journal in [False, True]]
        [done.result() for done in [pool.submit(check, *arguments, *case) for case in cases]]


main()
