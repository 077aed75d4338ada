"""Package metadata. It stays here because colcon cannot read a [project] table."""

from glob import glob

from setuptools import find_packages, setup

SHARE = "share/robot_learning"

setup(
    name="robot_learning",
    version="0.3.0",
    description="Learning on the robot: a wrong model in, accurate tracking out, behind a safety guard.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["robot_learning*"]),
    package_data={
        "robot_learning": ["py.typed"],
        "robot_learning.ros": ["*.xml"],
        "robot_learning.workflows": ["*.html"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robot_learning"]),
        (SHARE, ["package.xml"]),
        (f"{SHARE}/launch", glob("launch/*.launch.py")),
        (f"{SHARE}/config", glob("config/*.*")),
        (f"{SHARE}/sim", glob("sim/*.*")),
    ],
    install_requires=[
        "casadi>=3.7",
        "filelock>=3.13",
        "jinja2>=3.1",
        "llvmlite>=0.45",
        "lz4>=4.3",
        "matplotlib>=3.8",
        "numba>=0.62",
        "numpy>=1.26",
        "onnx>=1.16",
        "pillow>=10",
        "platformdirs>=4",
        "pybullet>=3.2.6",
        "pydantic>=2.7",
        "pyyaml>=6",
        "rich>=13",
        "rosbags>=0.11",
        "scipy>=1.11",
        "setproctitle>=1.3",
        "threadpoolctl>=3.2",
        "torch>=2.4",
        "urdfdom-py>=1.2",
        "wrapt>=1.15",
        "xacro>=2.0",
        "zstandard>=0.22",
    ],
    extras_require={
        "ros": ["ros-rclpy[fastrtps]==9.1.2", "ros-common-interfaces==5.5.1"],
        "gym": ["gymnasium>=1.0"],
        "ray": ["ray>=2.40"],
        "dev": [
            "gymnasium>=1.0",
            "import-linter",
            "mcap",
            "mypy",
            "onnxruntime",
            "pin",
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "ray>=2.61",
            "ruff",
            "types-PyYAML",
        ],
        # With Pinocchio 4.1.0, Crocoddyl 3.2.1 silently loses gravity.
        "bench": [
            *("crocoddyl==3.2.1", "pin==4.0.0", "libpinocchio==4.0.0"),
            *("stable-baselines3==2.9.2", "sb3-contrib==2.9.2"),
            *("datasets==5.2.0", "jsonpickle==5.0.0", "tqdm==4.70.2"),  # For `imitation`, which the Makefile installs.
        ],
    },
    entry_points={"console_scripts": ["robot-learning = robot_learning.cli.main:main"]},
    zip_safe=False,
)
