from robo_sim.nodes.lockstep.wall_timers import MAX_TIMER_PERIOD, WallTimerDetector


def test_time_is_real_until_the_second_message_and_then_stands_for_longer_than_their_gap():
    watch = WallTimerDetector(0)
    assert watch.hold_time(False, 0.1, 0.1, 0.04) == 0.04
    assert watch.hold_time(True, 0.5, 0.5, 0.04) <= 0
    assert watch.hold_time(False, 0.6, 0.6, 0.04) == 0.04
    assert 0.5 < watch.hold_time(True, 1.0, 1.0, 0.04) < 0.7
    assert watch.hold_time(False, 1.1, 2.0, 0.04) <= 0


def test_a_quiet_node_is_waited_for_only_for_a_while_and_again_when_it_speaks():
    watch = WallTimerDetector(0)
    assert watch.hold_time(False, MAX_TIMER_PERIOD, 1, 0.04) <= 0
    watch.hold_time(True, 60, 2, 0.04)
    assert watch.hold_time(False, 60.1, 2, 0.04) == 0.04


def test_a_node_that_answers_every_tick_is_held_ever_more_rarely():
    watch = WallTimerDetector(0)
    holds = [watch.hold_time(True, tick / 20, tick, 0.04) for tick in range(1, 3000)]
    assert [tick for tick, hold in enumerate(holds, 1) if hold > 0.5] == [2, 64, 2048]
