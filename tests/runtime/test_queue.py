import asyncio
from datetime import timedelta

from autoscaler.kube.errors import ApiError
from autoscaler.runtime.backoff import backoff
from autoscaler.runtime.queue import WorkQueue


async def test_a_key_added_during_its_pass_gets_one_more_pass_and_never_two_at_once():
    log, done = [], asyncio.Event()

    async def reconcile(key):
        log.append("begin")
        if len(log) == 1:
            for _ in range(5):
                queue.add(key)
        for _ in range(10):
            await asyncio.sleep(0)
        log.append("end")
        if len(log) == 4:
            done.set()

    queue = WorkQueue("test", reconcile, workers=4)
    queue.add("a")
    task = asyncio.create_task(queue.run())
    await done.wait()
    for _ in range(50):
        await asyncio.sleep(0)
    task.cancel()
    assert log == ["begin", "end"] * 2


async def test_a_pass_that_fails_or_asks_for_it_is_run_again():
    outcomes, done = [KeyError(), timedelta(0)], asyncio.Event()

    async def reconcile(key):
        if not outcomes:
            return done.set()
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    queue = WorkQueue("test", reconcile, workers=1)
    queue.add("a")
    task = asyncio.create_task(queue.run())
    await asyncio.wait_for(done.wait(), 30)
    assert (outcomes, task.done()) == ([], False)
    task.cancel()


async def test_a_failing_pass_that_wakes_itself_still_backs_off():
    passes = []

    async def reconcile(key):
        passes.append(key)
        queue.add(key)
        raise ApiError(403, "forbidden")

    queue = WorkQueue("test", reconcile, workers=1)
    queue.add("a")
    task = asyncio.create_task(queue.run())
    for _ in range(200):
        await asyncio.sleep(0)
    task.cancel()
    assert 1 <= len(passes) < 10


def test_back_off_doubles_with_jitter_up_to_a_limit():
    for failures, most in ((1, 1), (3, 4), (10_000, 30)):
        waits = {backoff(failures, first=1, longest=30) for _ in range(50)}
        assert len(waits) > 1
        assert most / 2 <= min(waits) <= max(waits) <= most


async def test_however_many_workers_are_ready_a_turn_of_the_loop_serves_one():
    turn, served = 0, {}

    async def reconcile(key):
        served[key] = turn

    queues = [WorkQueue("test", reconcile, workers=8) for _ in range(2)]
    for number in range(40):
        queues[number % 2].add(f"key-{number}")
    tasks = [asyncio.create_task(queue.run()) for queue in queues]
    while len(served) < 40:
        await asyncio.sleep(0)
        turn += 1
    for task in tasks:
        task.cancel()
    assert len(set(served.values())) == 40
