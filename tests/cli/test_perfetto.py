"""The export for Perfetto, in Perfetto's own trace processor."""
import json

from support.exports import SCENE
from support.perfetto import ask
from support.recordings import info, needs_root
from support.stalls import MS, spans, stalls, view
from support.traces import make_trace

SLICES = "slice s join track t on s.track_id = t.id"


def test_samples_have_their_threads_and_stacks(eprof):
    eprof("export", "-e", "cycles", "-o", "out.pftrace", make_trace(SCENE))
    (rows,) = ask("out.pftrace", """select t.name, f.name, count(*)
        from perf_sample join thread t using (utid)
        join stack_profile_callsite c on callsite_id = c.id join stack_profile_frame f on frame_id = f.id
        group by 1, 2""")
    assert rows == [("app", "memcpy", 30), ("app", "parse", 20), ("other", "deflate", 20),
                    ("worker", "sys_write", 30)]


def test_a_stack_deeper_than_perfettos_limit_leaves_its_callers_whole(eprof):
    deep = ";".join(f"f{depth}" for depth in range(600))
    trace = make_trace(f"event off-cpu wait\nperiod {MS}\nstep {2 * MS}\nsample 2 main;{deep}")
    assert "250 deep" in eprof("export", "-o", "out.pftrace", trace).stderr
    assert ask("out.pftrace", "select count(*), min(dur), max(dur), max(depth) from slice") == [
        [(500, MS, MS, 249)]]


def test_times_line_up_with_a_device_that_has_been_suspended(eprof):
    trace = make_trace("fact start 1000000000\nfact uptime 61000000000\nsample 2 main\nemit 8 0 0 0 0 mark")
    eprof("export", "-o", "out.pftrace", trace)
    assert ask("out.pftrace", "select ts from perf_sample", "select ts from slice") == [
        [(61_000 * MS,), (61_001 * MS,)], [(61_002 * MS,)]]


def test_each_cores_idle_thread_has_its_own_track(eprof):
    trace = make_trace("thread 0 0 swapper\n" +
                       "".join(f"cpu {cpu}\nsample {cpu + 1} idle\n" for cpu in range(3)))
    eprof("export", "-o", "out.pftrace", trace)
    assert ask("out.pftrace",
               "select name, count(*) from perf_sample join thread using (utid) group by 1") == [
        [("swapper/0", 1), ("swapper/1", 2), ("swapper/2", 3)]]
    profiles = json.loads(eprof("export", "-f", "speedscope", "--tid", "0", trace).stdout)["profiles"]
    assert sum("swapper/" in profile["name"] for profile in profiles) == 3


def test_a_recording_has_its_spans_waits_and_flows(eprof):
    needs_root()
    eprof("--span", "serve", "--", stalls())
    eprof("export", "-o", "out.pftrace")
    facts = info()["facts"]
    suspended = int(facts["uptime"]) - int(facts["start"])
    served, blocked, wakers = ask(
        "out.pftrace", f"select ts, dur from {SLICES} where t.name = 'spans' order by dur desc",
        f"select sum(dur) from {SLICES} where t.name = 'state' and s.name = 'blocked' and dur > {100 * MS}",
        """select distinct name from flow join (select s.id, thread.name from slice s join thread_track t
           on s.track_id = t.id join thread using (utid) where s.name = 'wakes server') w
           on slice_out = w.id""")
    assert served == [(span["start_ns"] + suspended, span["duration_ns"])
                      for span in spans()["serve"]["slowest"]]
    long_waits = [wait["duration_ns"] for wait in view("waits", "--longer-than", "100ms")
                  if wait["state"] == "blocked"]
    assert 290 * MS < blocked[0][0] <= sum(long_waits) and ("compactor",) in wakers
