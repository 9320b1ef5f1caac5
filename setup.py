"""Packaging, for colcon and for pip. If compiling fails, the package runs uncompiled."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from importlib import metadata
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

COMPILED = runpy.run_path("robo_sim/compiled.py")
CIMPORT = re.compile(r"(?:from|cimport) robo_sim\.([\w.]+) (?:cimport|as)")
# No fused multiply-add, so that the results are those of Python to the last bit.
UNIX_FLAGS = ["-ffp-contract=off", "-O3", "-fno-math-errno", "-fno-trapping-math"]
UNIX_FLAGS += ["-fno-tree-slp-vectorize"]  # packing a returned pair into a vector stalls each step
UNIX_FLAGS += ["-g0", "-w", "-DCYTHON_CLINE_IN_TRACEBACK=0"]  # for a quicker build


class OptionalBuild(build_ext):
    """Compiles each module that has a .pxd, and links them into one library."""

    def run(self):
        try:
            library = Path(self.get_ext_fullpath(self.extensions[0].name))
            for old in library.parent.glob(f"_robo_sim_*{''.join(library.suffixes)}"):
                old.unlink()
            super().run()
        except Exception as error:
            if os.environ.get("ROBO_SIM_NEEDS_COMPILER"):
                raise
            self.warn(f"robo_sim will run uncompiled: {error}")
            self.extensions.clear()

    def build_extension(self, extension):
        is_unix = self.compiler.compiler_type == "unix"
        self.flags = [*UNIX_FLAGS, *shlex.split(os.environ.get("CFLAGS", ""))] if is_unix else []
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8) if is_unix else 1) as pool:
            extension.extra_objects = list(pool.map(self.compile_module, COMPILED["modules"]()))
        self.force = True
        super().build_extension(extension)

    def compile_module(self, source):
        """Return a module's object file. That of an earlier build serves if nothing has changed."""
        inputs = [Path(__file__), Path(COMPILED["__file__"]), source, source.with_suffix(".pxd")]
        for file in inputs:  # which grows by each .pxd that one of them imports
            names = CIMPORT.findall(file.read_text("utf-8"))
            imported = (COMPILED["PACKAGE"] / f"{name.replace('.', '/')}.pxd" for name in names)
            inputs += [pxd for pxd in dict.fromkeys(imported) if pxd not in inputs]
        tools = zlib.crc32(repr((metadata.version("Cython"), self.flags)).encode())
        key = f"{source.stem}-{COMPILED['digest'](inputs)}-{tools:x}"
        c_file, done = (Path(self.build_temp, f"{key}.{end}") for end in ("c", "obj"))
        if not done.exists():
            c_file.parent.mkdir(parents=True, exist_ok=True)
            options = [f"-X{name}={value}" for name, value in COMPILED["DIRECTIVES"].items()]
            command = [sys.executable, "-m", "cython", *options, source, "-o", c_file]
            translation = subprocess.run(command, capture_output=True, text=True)
            if translation.returncode:
                raise CompileError(translation.stderr)
            (built,) = self.compiler.compile(
                [str(c_file)], self.build_temp, extra_postargs=self.flags
            )
            c_file.unlink()
            os.replace(built, done)
        return str(done)

    def get_export_symbols(self, _extension):
        return []  # the library is no module itself, and each of its modules exports its own


# A community build of ROS 2 Kilted, for Linux on x86-64.
ROS_WHEELS = [
    "ros-rclpy[fastrtps]==9.1.2",
    "ros-diagnostic-msgs==5.5.1",
    "ros-geometry-msgs==5.5.1",
    "ros-nav-msgs==5.5.1",
    "ros-sensor-msgs==5.5.1",
    "ros-std-msgs==5.5.1",
    "ros-std-srvs==5.5.1",
    "ros-visualization-msgs==5.5.1",
]

setup(
    name="robo_sim",
    version="0.4.0",
    description="A differential-drive robot whose odometry drifts: predict, replay, calibrate",
    license="Apache-2.0",
    maintainer="robo_sim maintainers",
    python_requires=">=3.10",
    packages=find_packages(include=["robo_sim", "robo_sim.*"]),
    ext_modules=[Extension(COMPILED["library_name"](), [])],
    cmdclass={"build_ext": OptionalBuild},
    package_data={
        "": ["*.pxd"],
        "robo_sim": ["py.typed"],
        "robo_sim.view": ["page/*"],
        "robo_sim.testing": ["check_index.html"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robo_sim"]),
        ("share/robo_sim", ["package.xml"]),
        ("share/robo_sim/launch", glob("launch/*.launch.py")),
        ("share/robo_sim/config", glob("config/*.*")),
        *(
            (f"share/robo_sim/config/{folder}", glob(f"config/{folder}/*"))
            for folder in ("floors", "maps", "robots", "routes", "scenarios")
        ),
    ],
    install_requires=["numpy>=1.21", "PyYAML", "scipy", "matplotlib", "pillow", "tqdm"],
    extras_require={
        "ros": ROS_WHEELS,
        "bags": ["rosbags>=0.11"],
        "xacro": ["xacro"],
        "meshes": ["trimesh", "pycollada"],
        "learning": ["gymnasium>=1.0"],
        "test": ["pytest", "hypothesis"],
    },
    entry_points={
        "console_scripts": [
            "robo_sim = robo_sim.cli.main:main",
            "sim_node = robo_sim.nodes.main:sim_node",
            "odometry_node = robo_sim.nodes.main:odometry_node",
            "waypoint_controller_node = robo_sim.nodes.main:waypoint_controller_node",
        ],
    },
)
