"""The unwinder on synthetic samples: the join to the kernel's chain, and faults of other profilers."""
import lzma
from pathlib import Path

import pytest

from support.run import run
from support.samples import SP, WARM_WALKS, Cases, frames
from support.toolchains import binutil, edited

PADDING = 40  # frames, so that a copy is longer than the one that `fp` mode takes
SIGNAL_CONTEXT = {"arm64": {"fp": 68, "sp": 70, "pc": 71}, "x86_64": {"fp": 15, "sp": 20, "pc": 21}}


@pytest.fixture(scope="module", params=["arm64", "x86_64"])
def cases(request):
    return Cases(request.param)


@pytest.fixture(scope="module")
def arm64():
    return Cases("arm64")


def sample(*callers, leaf="in_framed", copied=None, **changes):
    """A sample in a function with a frame record. Only the first frames are in the copy."""
    stack = frames(*callers)
    return {"pc": leaf, "sp": SP, "fp": SP, "lr": leaf, "chain": [leaf, *callers],
            "stack": stack if copied is None else stack[:2 * copied], **changes}


def deep(*callers, **changes):
    """The copy ends within a long recursion, which these callers lie beyond."""
    return sample(*["in_framed"] * PADDING, *callers, copied=PADDING // 2, **changes)


RECURSION = ["in_framed"] * (PADDING + 1)


def test_join_finds_its_place_under_recursion(cases):
    assert cases.unwind(**deep("in_other", "in__start")) == ["none", *RECURSION, "in_other", "in__start"]


def test_without_a_chain_the_stack_is_cut(cases):
    assert cases.unwind(**deep("in__start", chain=[])) == ["stack-copy", *RECURSION[:PADDING // 2 + 1]]


def test_join_stops_at_a_function_that_saves_the_pair_without_pointing_at_it(cases):
    skipping = deep("in_recordless", "in__start")  # the chain has no word of recordless' caller
    assert cases.unwind(**skipping) == ["stack-copy", *RECURSION, "in_recordless"]


def test_join_does_not_start_from_such_a_function(cases):
    callers = ["in_framed"] * PADDING + ["in_recordless"]
    stack = frames(*callers, "in_other", "in__start")[:2 * len(callers)]
    stack[-2] += 16  # the frame pointer is still that of `other`
    joined = cases.unwind(**sample(*callers, "in__start", stack=stack))
    assert joined == ["stack-copy", *RECURSION, "in_recordless"]


def test_join_counts_records_and_not_frames(cases):
    stack = frames("in_recordless", *["in_framed"] * PADDING)
    stack[0] = stack[2]
    chain = ["in_framed", "in_recordless", *["in_framed"] * PADDING, "in__start"]
    stack[-2] = SP + 8 * len(stack)
    joined = cases.unwind(**sample(stack=stack, chain=chain))
    assert joined == ["none", "in_framed", "in_recordless", *RECURSION, "in__start"]


def test_join_stops_at_a_signal_frame(cases):
    assert cases.unwind(**deep("trampoline", "in__start")) == ["signal-frame", *RECURSION, "trampoline"]


def test_join_stops_at_the_limit_of_the_chain(cases):
    assert cases.unwind(**deep(flags=["requested", "chain-full"])) == ["chain-limit", *RECURSION]


def test_no_join_with_an_empty_copy(cases):
    assert cases.unwind(**sample("in_other", "in__start", copied=0)) == ["no-stack", "in_framed"]


@pytest.mark.parametrize("changed", [0, 3])
def test_no_join_with_the_chain_of_another_instant(cases, changed):
    stale = deep("in__start")
    stale["chain"][changed] = "in_other"
    assert cases.unwind(**stale) == ["stack-copy", *RECURSION[:PADDING // 2 + 1]]


def test_no_join_with_an_earlier_sample(cases):
    cut = deep("in__start", chain=[])
    first, second = cases.run([*cases.script(**deep("in__start")), "unwind", "chain", "unwind"])
    assert first.startswith("none")
    assert [second] == cases.run([*cases.script(**cut), "unwind"])


def test_fp_follows_the_chain_and_is_cut_where_it_would_skip(cases):
    callers = ["in_framed", "in_bare_framed", "in_recordless", "in__start"]
    passed = callers[:3] if cases.cpu == "arm64" else callers[:2]  # x86-64 passes only what its tables prove
    assert cases.unwind(**sample(*callers, copied=0, flags=[])) == ["no-frame-pointer", "in_framed", *passed]


@pytest.mark.parametrize("leaf", ["frameless", "bare_frameless", "other"])
def test_fp_takes_the_caller_of_a_frameless_leaf_from_the_link_register(arm64, leaf):
    unwound = arm64.unwind(**sample("in_framed", "in__start", leaf=leaf, lr="in_framed", copied=0, flags=[]))
    assert unwound == ["none", leaf, "in_framed", "in_framed", "in__start"]


def test_fp_ignores_a_stale_link_register(arm64):
    assert arm64.unwind(**sample("in__start", copied=0, flags=[])) == ["none", "in_framed", "in__start"]


def test_a_chain_without_registers_is_judged_by_the_files(cases):
    def judged(*chain, flags=()):
        return cases.unwind(chain=list(chain), flags=list(flags))
    start = ["in_framed", "in_other"]
    assert judged(*start, "in__start", 0x1234) == ["none", *start, "in__start"]
    assert judged(*start) == ["no-frame-pointer", *start]
    assert judged(*start, flags=["chain-full"]) == ["chain-limit", *start]
    assert judged(*start, "recordless", "in__start") == ["no-frame-pointer", *start]
    assert judged(*start, 0x1234, "in__start") == ["unmapped", *start]
    skipping = [*start, "in_recordless", "in__start"]
    assert judged(*skipping) == ["no-frame-pointer", *skipping]
    assert judged(0x1234, 0x5678) == ["none", 0x1234, 0x5678]


def test_perfs_link_register_completes_such_a_chain(arm64):
    unwound = arm64.unwind(chain=["frameless", "in__start"], lr="in_other", flags=[])
    assert unwound[2:] == ["in_other", "in__start"]
    assert arm64.unwind(chain=["in_framed", "in__start"], lr="in_framed", flags=[])[2:] == ["in__start"]


def test_a_stopped_thread_has_any_depth_up_to_the_limit(cases):
    stopped = {"flags": ["stopped"], "chain": []}
    assert len(cases.unwind(**sample(*["in_framed"] * 3000, "in__start", **stopped))) == 1 + 3002
    unwound = cases.unwind(**sample(*["in_framed"] * 17000, "in__start", **stopped))
    assert (unwound[0], len(unwound) - 1) == ("too-deep", 16384)


def test_tagged_stack_pointers(arm64):
    tagged = 0xb4 << 56 | SP
    stack = frames("in_bare_framed", "in_other", "in__start", sp=tagged)
    whole = ["none", "in_framed", "in_bare_framed", "in_other", "in__start"]
    assert arm64.unwind(**sample(sp=tagged, fp=tagged, stack=stack)) == whole
    assert arm64.unwind(**sample(sp=tagged, fp=tagged, stack=stack, flags=["stopped"])) == whole
    assert arm64.unwind(**sample(sp=tagged, fp=tagged)) == ["no-stack", "in_framed"]


@pytest.mark.parametrize("signature, mask", [(0x2a << 48, 0), (0x2a << 48, 0x7f << 48), (0x1357 << 39, 0),
                                             (0x57 << 39, 0), (0x1357 << 39, 0xffff << 39)])
def test_signed_return_addresses(arm64, signature, mask):
    callers = ["in_other", "in_signed", "in__start"]
    signed = [arm64.labels[caller] | signature for caller in callers]
    unwound = arm64.unwind(**sample(*signed[1:], leaf="frameless", lr=signed[0], lines=[f"pac {mask:x}"]))
    assert unwound == ["none", "frameless", *callers]


@pytest.mark.parametrize("granule", [{"vg": 4}, {}], ids=["sampled", "by-the-frame-pointer"])
def test_sve_frames(arm64, granule):
    stack = [SP + 48, "in_scalable", 1, 2, 3, 4, *frames("in_other", "in__start", sp=SP + 48)]
    if granule:
        stack[0] = 0
    assert arm64.unwind(**sample(stack=stack, **granule)) == [
        "none", "in_framed", "in_scalable", "in_other", "in__start"]


def test_a_vector_length_of_the_other_streaming_mode_yields_to_the_frame_record(arm64):
    stale = frames("in_framed", "in__start", sp=SP + 32)[:2]
    stack = [SP + 48, "in_scalable", 1, 2, *stale, *frames("in_other", "in__start", sp=SP + 48)]
    assert arm64.unwind(**sample(stack=stack, vg=2)) == [
        "none", "in_framed", "in_scalable", "in_other", "in__start"]


def test_code_is_followed_through_a_compare_and_branch(arm64):
    found = arm64.unwind(**sample("in__start", leaf="compares", lr="in_other"))
    assert found == ["none", "compares", "in_other", "in__start"]


def test_code_without_tables(cases):
    callers = ["in_bare_framed", "in_bare_framed", "in__start"]
    assert cases.unwind(**sample(*callers, leaf="in_bare_framed")) == ["none", "in_bare_framed", *callers]


def test_code_without_tables_must_return_to_a_call(cases):
    assert cases.unwind(**sample("in_bare_framed", "other", "in__start")) == [
        "no-rules", "in_framed", "in_bare_framed"]


def liars(cases):
    """Addresses of code that no call returns to: within a function, and at the start of one."""
    return [cases.labels["other"] + (4 if cases.cpu == "arm64" else 1), "recordless"]


@pytest.mark.parametrize("callee", ["in_framed", "in_computed"])
def test_a_table_must_lead_to_a_call(cases, callee):
    for liar in liars(cases):
        assert cases.unwind(**sample(callee, liar, "in__start")) == ["bad-rules", "in_framed", callee]


def test_a_chain_must_lead_to_a_call(cases):
    for liar in liars(cases):
        assert cases.unwind(**deep(liar, "in__start")) == ["bad-rules", *RECURSION]


@pytest.mark.parametrize("last, reason", [("in_other", "bad-rules"), ("in_opaque", "bad-rules"),
                                          ("in_bare_framed", "no-rules")])
def test_a_zero_is_no_root(cases, last, reason):
    assert cases.unwind(**sample(last, 0)) == [reason, "in_framed", last]
    assert cases.unwind(**deep(last, 0))[0] != "none"


def test_a_zero_ends_only_what_entry_code_can_jump_to(cases):
    reason = "none" if cases.cpu == "arm64" else "bad-rules"
    assert cases.unwind(**sample("in_exits", 0)) == [reason, "in_framed", "in_exits"]


def test_expressions(cases):
    assert cases.unwind(**sample("in_computed", "in__start")) == [
        "none", "in_framed", "in_computed", "in__start"]


def test_a_call_that_ends_its_function(cases):
    assert cases.unwind(**sample("frameless", "in_other", "in__start")) == [
        "none", "in_framed", "frameless", "in_other", "in__start"]
    assert cases.is_return == [False, True, True, True]


def test_a_rule_must_make_progress(cases):
    assert cases.unwind(**sample("in_stuck")) == ["bad-rules", "in_framed", "in_stuck"]


@pytest.mark.parametrize("root", ["in_clone", "coroutine_start"])
def test_roots_without_rules(cases, root):
    assert cases.unwind(**sample("in_other", root)) == ["none", "in_framed", "in_other", root]
    assert cases.is_return[-1] == (root == "in_clone")


def test_a_new_thread_does_not_inherit_its_parents_frames(cases):
    stack = ["in_other"] * (cases.cpu == "x86_64")
    stack += frames("in__start", sp=SP + 8 * len(stack))
    state = sample(leaf="after_clone", lr="in_other", stack=stack, fp=SP + 8 * (len(stack) - 2))
    assert cases.unwind(**state, result=0) == ["none", "after_clone"]
    assert cases.unwind(**state, result=77) == ["none", "after_clone", "in_other", "in__start"]


def signal_frame(cpu, address, pc):
    """What the kernel builds at `address` when it interrupts a function whose frame comes next."""
    words = [0] * 80
    after = address + 8 * len(words)
    for name, value in {"fp": after, "sp": after, "pc": pc}.items():
        words[SIGNAL_CONTEXT[cpu][name]] = value
    return words


def test_nested_signal_frames(cases):
    stack = frames("trampoline")
    stack += signal_frame(cases.cpu, SP + 8 * len(stack), "in_other") + frames("trampoline")
    stack += signal_frame(cases.cpu, SP + 8 * len(stack), "in_bare_framed") + frames("in__start")
    assert cases.unwind(**sample(stack=stack)) == [
        "none", "in_framed", "trampoline", "in_other", "trampoline", "in_bare_framed", "in__start"]
    assert cases.is_return == [False] * 5 + [True]


def test_each_instruction_of_a_trampoline(cases):
    stack = signal_frame(cases.cpu, SP, "in_other") + frames("in__start")
    for offset in (0, 4, 8) if cases.cpu == "arm64" else (0, 7, 9):
        unwound = cases.unwind(**sample(leaf=cases.labels["trampoline"] + offset, stack=stack))
        assert (unwound[0], unwound[2:]) == ("none", ["in_other", "in__start"])


@pytest.mark.parametrize("follows_call", [True, False])
def test_jit_code_by_its_frame_pointer(cases, follows_call):
    call, trap = {"arm64": ("20 00 3f d6", "00 00 20 d4"),
                  "x86_64": ("90 90 ff d6", "0f 0b 0f 0b")}[cases.cpu]
    jit = 0x5000_0000
    inner, outer = jit + 4, jit + (12 if follows_call else 16)
    unwound = cases.unwind(**sample(inner, outer, "in_other", "in__start",
                                    lines=[f"jit {jit:x} {call} {trap} {call} {trap} {trap}"]))
    assert unwound == (["none", "in_framed", inner, outer, "in_other", "in__start"] if follows_call
                       else ["no-rules", "in_framed", inner])


def test_an_address_outside_every_mapping(cases):
    assert cases.unwind(**sample(0x6000_0000, "in__start")) == ["unmapped", "in_framed"]


@pytest.mark.parametrize("place", ["file", "compressed", "split", "mini", "nowhere"])
def test_debug_frame(cases, place):
    cases, cpu = Cases(cases.cpu, "-DDEBUG_FRAME"), cases.cpu
    debug = edited(cases.program, cpu, "--only-keep-debug", name="cases.debug")
    Path("mini.xz").write_bytes(lzma.compress(debug.read_bytes()))
    run(binutil(cpu, "objcopy"), "--compress-debug-sections", debug)
    cases.program = edited(cases.program, cpu, *{
        "file": [], "compressed": ["--compress-debug-sections"], "nowhere": ["--strip-all"],
        "split": ["--strip-all", "--add-gnu-debuglink=cases.debug"],
        "mini": ["--strip-all", "--add-section", ".gnu_debugdata=mini.xz"],
    }[place])
    unwound = cases.unwind(**sample(stack=[0, "in_opaque", 0, "in__start"]))
    assert unwound == (["no-rules", "in_framed", "in_opaque"] if place == "nowhere"
                       else ["none", "in_framed", "in_opaque", "in__start"])


@pytest.mark.parametrize("kernel", ["arm64", "arm"])
def test_arm32_mixes_exidx_and_cfi_and_never_joins(kernel):
    arm = Cases("arm", "-DDEBUG_FRAME")
    in_exidx, in_start = arm.labels["in_with_exidx"] | 1, arm.labels["in__start"] | 1
    state = {"kernel": kernel, "flags": ["requested", "32-bit"], "pc": "frameless", "sp": SP, "fp": SP + 16,
             "lr": arm.labels["in_with_cfi"] | 1, "chain": ["frameless", in_start]}
    callers = ["frameless", "in_with_cfi", "in_with_exidx"]
    assert arm.unwind(**state, stack=[0, in_exidx << 32, in_start << 32]) == ["none", *callers, "in__start"]
    assert arm.unwind(**state, stack=[0, in_exidx << 32]) == ["stack-copy", *callers]
    assert arm.unwind(**state, stack=[0, in_exidx << 32, 0]) == ["bad-rules", *callers]
    assert arm.unwind(**state, stack=[0, (in_exidx - 2) << 32, in_start << 32]) == ["bad-rules", *callers[:2]]


def test_no_change_to_a_stack_is_hidden_by_the_frames_kept_from_the_last(cases):
    base = sample("in_other", "in_recordless", "in_framed", "in_other", "in__start", chain=[])
    words = base["stack"]
    changes = [f"stack {cases.words([*words[:at], word, *words[at + 1:]])}"
               for at in range(len(words))
               for word in (("in_recordless", "in__start", "framed") if at % 2 else (SP + 48, SP + 64))]
    other_code = f"jit {cases.labels['recordless']:x}" + " 1" * 12
    changes += [f"stack {cases.words(words[:7])}", f"set sp {SP + 16:x}", other_code]
    script = cases.script(**base)
    unchanged, = cases.run([*script, "unwind"])
    assert unchanged.startswith("none") and len(unchanged.split()) == 7
    results = set()
    for change in changes:
        fresh, = cases.run([*script, change, "unwind"])
        assert cases.run([*script, *["unwind"] * WARM_WALKS, change, "unwind"])[-1] == fresh, change
        results.add(fresh)
    assert len(results) > len(changes) / 2
