"""What eprof makes of a device's CoreSight folder, and of the options, before any trace flows."""
import pytest

from support.scripted import ETM, PMUS, SOFTWARE, Device

FORMAT = {"timestamp": "config:4-7", "contextid": "config:15", "contextid1": "config:14",
          "contextid2": "config:15", "cycacc": "config:12", "sinkid": "config2:0-31"}
FIRMWARE_NODE = {"sys/bus/amba/devices/22040000.etm/uevent": "OF_COMPATIBLE_0=arm,coresight-etm4x"}


def unit(cpu, idr0=0x28000ea1, idr2=0x20001088, authentication=0xcc):
    folder = f"{PMUS}/cs_etm/cpu{cpu}"
    return {f"{folder}/trcidr/trcidr0": hex(idr0), f"{folder}/trcidr/trcidr2": hex(idr2),
            f"{folder}/mgmt/trcauthstatus": hex(authentication)}


def device_with(files, has_pmu=True, **options):
    device = Device(cpus="0-1", **options)
    device.pmu("software", SOFTWARE)
    if has_pmu:
        device.pmu("cs_etm", ETM, format=FORMAT, sinks={"tmc_etr0": "0xa8ab6b8c"})
    device.write(files)
    return device


def test_each_missing_part_is_named():
    def said(device):
        return device.eprof("--etm", "--", "true", status=1).stderr

    assert "only Arm CPUs" in said(device_with({}, False, root="pc", arch="x86_64"))
    assert "run as root" in said(Device(root="shell"))
    assert "device tree" in said(device_with({}, False, root="retail"))
    assert "modprobe -a coresight-etm4x" in said(device_with(FIRMWARE_NODE, False, root="unloaded"))
    assert "dmesg" in said(device_with({**FIRMWARE_NODE, "sys/module/coresight_etm4x/x": 1}, root="locked"))
    assert "firmware forbids" in said(device_with(unit(0, authentication=0x88), root="forbidden"))
    assert "ETMv3" in said(device_with({f"{PMUS}/cs_etm/cpu0/mgmt/etmccer": 1}, root="old"))
    sinkless = device_with(unit(0), root="sinkless")
    (sinkless.root / PMUS / "cs_etm/sinks/tmc_etr0").unlink()
    assert "no sink" in said(sinkless)


@pytest.mark.parametrize("second_unit, event, config", [
    ({}, "cs_etm//u", 14 << 4 | 1 << 15),
    ({}, "cs_etm/timestamp=0,cycacc/u", 1 << 12 | 1 << 15),
    ({"idr0": 0x20000ea1}, "cs_etm//u", 1 << 15),
    ({"idr2": 0x488}, "cs_etm/timestamp=9/u", 9 << 4),
])
def test_defaults_follow_the_format_folder_and_every_unit(second_unit, event, config):
    device = device_with({**unit(0), **unit(1, **second_unit)})
    device.eprof("-e", event, "--", "true", status=None)
    assert {opened["config"] for opened in device.opens() if opened["type"] == ETM} == {config}


def test_a_cpu_without_a_unit_and_a_term_that_a_unit_lacks():
    device = device_with(unit(1, idr0=0x28000e21))
    said = device.eprof("-e", "cs_etm/cycacc/u", "--", "true", status=2).stderr
    assert "CPU 0 has no trace unit" in said and "CPU 1's trace unit cannot do cycacc" in said


@pytest.mark.parametrize("arguments, words", [
    ("--etm=all -- true", "--etm or --etm=counts"),
    ("--etm=counts --snapshot -- true", "give only one"),
    ("--snapshot=big -- true", "a size such as"),
    ("--snapshot=1G -- true", "at most 128M"),
    ("--aux-sample=1M -- true", "at most 60K"),
    ("--etm --trigger-limit 2 -- true", "needs a --trigger"),
    ("--trigger main -a", "give a command or -p"),
    ("--etm --per-thread -C 0", "give a command or -p"),
    ("--etm --call-graph full -- true", "cannot take instruction trace"),
])
def test_options_that_do_not_fit(eprof, arguments, words):
    assert words in eprof(*arguments.split(), status=2).stderr
