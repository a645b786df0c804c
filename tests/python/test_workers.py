"""Writers in the workers of multiprocessing."""

import subprocess
import sys

import pytest
from support import documented, stored

WORKERS = """
import atexit, concurrent.futures, multiprocessing, sys, threading

address, method = sys.argv[1:]

def write(value):
    import runnel
    writers.append(runnel.Producer(address).writer("t", flush_interval=3600))
    writers[-1].write(value)

def exits():
    write("exits")
    sys.exit()

def raises():
    write("raises")
    raise KeyError

def leaves_a_thread():
    write("before its thread")
    def late():
        threading.main_thread().join()
        writers[-1].write("thread")
    threading.Thread(target=late).start()

def imports_in_a_late_thread():
    def late():
        threading.main_thread().join()
        write("late import")
    threading.Thread(target=late).start()

def leaves_an_executor():
    writers.append(concurrent.futures.ThreadPoolExecutor())
    writers[-1].submit(write, "executor").result()

def leaves_a_handler():
    write("before its handler")
    atexit.register(writers[-1].write, "handler")

def run(target, *arguments):
    worker = context.Process(target=target, args=arguments)
    worker.start()
    worker.join()

writers = []
if __name__ == "__main__":
    context = multiprocessing.get_context(method)
    run(write, "first to import")
    run(imports_in_a_late_thread)
    import runnel
    for target in [exits, raises, leaves_a_thread, leaves_an_executor]:
        run(target)
    if method == "spawn":
        run(leaves_a_handler)
    pool = context.Pool(1)
    pool.apply(write, ["pool"])
    pool.close()
    pool.join()
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        executor.submit(write, "futures").result()
"""


def run(tmp_path, script, *arguments):
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, tmp_path / "script.py", *arguments], check=True, timeout=120)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_worker_that_ends_by_itself_commits_its_open_writers(broker, tmp_path, method):
    run(tmp_path, WORKERS, broker.address, method)
    expected = ["first to import", "late import", "exits", "raises"]
    expected += ["before its thread", "thread", "executor"]
    expected += ["before its handler", "handler"] if method == "spawn" else []
    assert [value.decode() for value in stored(broker, "t")] == [*expected, "pool", "futures"]


def test_documented_pool_loses_nothing(broker, tmp_path):
    start = f"import multiprocessing, runnel\naddress = {broker.address!r}\n"
    run(tmp_path, start + documented("Pool"))
    assert sorted(map(int, stored(broker, "numbers"))) == list(range(1000))
