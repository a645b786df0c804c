import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from harness import eventually
from server import DEQUEUE, ENQUEUE, ServerTest

HEALTH = "/api/v1.0/healthcheck"


def processed(size, filename, text):
    item = {"filename": filename, "text": text}
    return {"message": "Processed OK", "queue_size": size, "item": item}


class SimpleApi(ServerTest):
    def enqueue(self, text, file="f", **more):
        return self.curl(ENQUEUE, body={"file": file, "text": text, **more}, token=False)

    def dequeue(self):
        return self.curl(DEQUEUE, token=False)

    def test_greeting_and_health(self):
        self.assertEqual(self.curl("/", token=False).text, "Hello, World!")
        browser = self.curl("/", "-H", "Accept: text/html,*/*", token=False)
        self.assertEqual((browser.status, browser.headers["location"]), (303, ["/console"]))
        self.assertEqual(self.curl(HEALTH, token=False).text, "Healthcheck: OK!")

    def test_items_come_out_oldest_first_across_a_crash(self):
        first = self.enqueue("a line", "./folder/filename.txt", other=[1])
        self.assertEqual(first.json, processed(1, "filename.txt", "a line"))
        self.assertEqual(self.enqueue("é\n\0", "C:\\x\\y.txt").json, processed(2, "y.txt", "é\n\0"))
        self.assertEqual(self.dequeue().json, processed(1, "filename.txt", "a line"))
        eventually(lambda: self.call("GET", "/groups/queues%2Fsimple")["lag"] == 1)
        self.crash()
        self.assertEqual(self.enqueue("").json, processed(2, "f", ""))
        self.assertEqual(self.dequeue().json, processed(1, "y.txt", "é\n\0"))

    def test_errors_have_one_form_and_name_their_cause(self):
        bodies = {"'text' is missing": {"file": "f"}, "not valid JSON": b"{", "object": [1]}
        bodies["'file' must be a string"] = {"file": 1, "text": ""}
        answers = {why: self.curl(ENQUEUE, body=body, token=False) for why, body in bodies.items()}
        for why, answer in {**answers, "empty": self.dequeue()}.items():
            self.assertEqual((answer.status, list(answer.json)), (500, ["message", "detail"]))
            self.assertEqual(answer.json["message"], "There was an error processing your request")
            self.assertIn(why, answer.json["detail"])

    def test_each_item_goes_to_one_caller(self):
        texts = [str(number) for number in range(80)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.enqueue, texts))
            taken = pool.map(lambda _: self.dequeue().json["item"]["text"], texts)
        self.assertCountEqual(taken, texts)
        self.assertEqual(self.dequeue().status, 500)

    def test_item_stays_if_its_caller_has_gone(self):
        self.enqueue("kept")
        with self.paused(), self.connect() as caller:
            head = f"GET {DEQUEUE} HTTP/1.1\r\nAuthorization: Bearer {self.token}\r\n\r\n"
            caller.sendall(head.encode())
        self.call("GET", "/queues/simple")
        self.assertEqual(eventually(lambda: self.dequeue().json.get("item"))["text"], "kept")

    def test_item_is_done_if_its_caller_read_it_and_then_reset_the_connection(self):
        texts = [str(number) for number in range(9)]
        for text in texts:
            self.enqueue(text)
        taken = []
        for _ in range(3):
            caller = HTTPConnection(self.address)
            for _ in range(3):
                caller.request("GET", DEQUEUE)
                taken.append(json.load(caller.getresponse())["item"]["text"])
            caller.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            caller.close()
            eventually(lambda: self.call("GET", "/queues/simple")["leased"] == 0)
        self.assertEqual(taken, texts)

    def test_full_disk_is_unhealthy_and_can_be_emptied_by_dequeueing(self):
        self.restart_on_small_disk()
        self.enqueue("before")
        filler = self.fill_disk()
        self.assertEqual(self.curl(HEALTH).status, 503)
        detail = self.enqueue("x" * 100_000).json["detail"]
        # The record never reached its segment, so the answer leaves no doubt that it is not stored.
        self.assertRegex(detail, "No space left on device$")
        self.assertEqual(self.dequeue().json, processed(0, "f", "before"))
        filler.unlink()
        eventually(lambda: self.curl(HEALTH).status == 200)
        self.assertEqual(self.enqueue("after").json, processed(1, "f", "after"))
