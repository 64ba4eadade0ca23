"""A live stream at 10 frames/s with a keyframe each second, on a clock of the test's own."""

from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

from yolotrt.media.lag import current_packets


def play(decoding, arrival=lambda number: number / 10, numbers=range(300), every=10):
    """The packets that are decoded, each with the number before it passed over, and its delay."""
    now, given = 0.0, []

    def network():
        nonlocal now
        for number in numbers:
            now = max(now, arrival(number))
            key = number % every == 0
            yield SimpleNamespace(dts=number, time_base=Fraction(1, 10), is_keyframe=key)

    packets = current_packets(network(), True, lambda: now)
    for packet, skipped in packets:
        given.append((packet.dts, skipped, now - arrival(packet.dts)))
        now += decoding(packet.dts)
    return given


def numbers(given):
    return [number for number, _, _ in given]


def test_a_decoder_that_keeps_up_gets_every_packet_from_the_first_keyframe():
    assert numbers(play(lambda _: 0.09, numbers=range(3, 300))) == [*range(10, 300)]


def test_a_stream_that_marks_no_keyframes_is_decoded_in_the_end():
    assert numbers(play(lambda _: 0.01, numbers=range(1, 400), every=999))[-1] == 399


def test_a_slow_decoder_stays_current_and_goes_on_only_at_keyframes():
    given = play(lambda _: 0.2)
    assert max(delay for _, _, delay in given) < 1.6
    assert given[-1][0] > 270
    for (before, _, _), (number, skipped, _) in pairwise(given):
        assert number == before + skipped + 1
        assert not skipped or number % 10 == 0


def test_a_long_stall_is_passed_over_at_once():
    assert numbers(play(lambda n: 7.05 if n == 0 else 0.08))[:2] == [0, 70]


def test_a_hold_up_in_the_network_loses_nothing():
    given = play(lambda _: 0.01, lambda number: 8 if 50 <= number < 80 else number / 10)
    assert numbers(given) == [*range(300)]


def test_a_camera_that_is_slower_than_its_timestamps_loses_nothing():
    assert numbers(play(lambda _: 0.05, lambda number: number / 4)) == [*range(300)]
