const { CompressionTypes, Kafka, logLevel } = require("kafkajs");

const [address, topic, username, password] = process.argv.slice(2);
const sasl = username && { mechanism: "scram-sha-256", username, password };
const kafka = new Kafka({ brokers: [address], sasl, logLevel: logLevel.NOTHING });

async function read(count) {
  const reader = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 100 });
  await reader.subscribe({ topic, fromBeginning: true });
  await new Promise((done) => {
    const eachMessage = async ({ message: { offset, key, value, headers, timestamp } }) => {
      if (count-- <= 0) return;
      console.log(`${offset} ${key}=${value} h:${headers.h} ${timestamp}`);
      await reader.commitOffsets([{ topic, partition: 0, offset: String(Number(offset) + 1) }]);
      if (count === 0) done();
    };
    reader.run({ autoCommit: false, eachMessage });
  });
  await reader.disconnect();
}

async function main() {
  const admin = kafka.admin();
  await admin.createTopics({ topics: [{ topic, numPartitions: 1 }], waitForLeaders: false });
  await admin.disconnect();
  const producer = kafka.producer({ idempotent: true });
  await producer.connect();
  const messages = [["a", "1"], ["b", null], ["c", "3"]].map(([key, value], index) => (
    { key, value, headers: { h: "x" }, timestamp: 1000 * (index + 1) }));
  await producer.send({ topic, messages, compression: CompressionTypes.GZIP });
  await producer.disconnect();
  await read(2);
  await read(1);
}

main();
