import sys

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

address, topic, *account = sys.argv[1:]
options = {"bootstrap_servers": address}
if account:
    options |= {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "SCRAM-SHA-256"}
    options |= {"sasl_plain_username": account[0], "sasl_plain_password": account[1]}

KafkaAdminClient(**options).create_topics([NewTopic(topic, 1, 1)])
producer = KafkaProducer(**options, compression_type="gzip", retries=100)
for time, key, value in [(1000, b"a", b"1"), (2000, b"b", None), (3000, b"c", b"3")]:
    producer.send(topic, value, key, [("h", b"x")], timestamp_ms=time).get(60)
producer.close()

for count in (2, 1):
    reader = KafkaConsumer(topic, **options, group_id=topic, auto_offset_reset="earliest")
    for _ in range(count):
        record = next(reader)
        ((name, header),) = record.headers
        pair = f"{record.key.decode()}={(record.value or b'null').decode()}"
        print(record.offset, pair, f"{name}:{header.decode()}", record.timestamp)
    reader.commit()
    reader.close()
