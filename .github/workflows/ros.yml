# Installs robo_sim as the README says, from apt's ROS 2. The launch files' tests run only here.
name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    runs-on: ubuntu-latest
    container: ros:${{ matrix.distro }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
      ROBO_SIM_NEEDS_COMPILER: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          path: src/robo_sim
      - name: rosdep
        run: |
          apt-get update
          apt-get upgrade -y  # the image's ROS packages can be older than those that rosdep adds
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src --rosdistro "$ROS_DISTRO" -y
      - name: colcon build
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          colcon build
      - name: colcon test
        run: |
          source install/setup.bash
          colcon test --return-code-on-test-failure --event-handlers console_direct+
