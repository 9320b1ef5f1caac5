"""Builds the URDF texts that the tests read."""

CYLINDER = '<collision><geometry><cylinder radius="0.05" length="0.02"/></geometry></collision>'


def robot(*parts, body=""):
    return f'<robot name="cart"><link name="base_link">{body}</link>{"".join(parts)}</robot>'


def box(size):
    return f'<collision><geometry><box size="{size}"/></geometry></collision>'


def part(
    name, xyz="0 0 0", rpy="0 0 0", *, parent="base_link", kind="fixed", axis="0 1 0", shape=""
):
    """A link, and a joint of the same name."""
    return (
        f'<link name="{name}">{shape}</link><joint name="{name}" type="{kind}">'
        f'<parent link="{parent}"/><child link="{name}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/></joint>'
    )


def axle(name, x=0, z=0, **options):
    """Two wheels 0.3 m apart: NAME1 on the parent's left, and NAME2 on its right."""
    options = {"kind": "continuous", "axis": "0 0 1", "shape": CYLINDER} | options
    return "".join(
        part(f"{name}{number}", f"{x} {y} {z}", "-1.5707963 0 0", **options)
        for number, y in ((2, -0.15), (1, 0.15))
    )


def gazebo(link, sensor):
    return f'<gazebo reference="{link}">{sensor}</gazebo>'


def lidar_tag(kind="ray", tag="ray", view=3, pose="0 0 0 0 0 0"):
    beams = f"<samples>500</samples><min_angle>-1</min_angle><max_angle>{view - 1}</max_angle>"
    return (
        f'<sensor type="{kind}"><pose>{pose}</pose><update_rate>8</update_rate><{tag}>'
        f"<scan><horizontal>{beams}</horizontal></scan><range><min>0.2</min><max>25</max></range>"
        f"<noise><stddev>0.02</stddev></noise></{tag}></sensor>"
    )


WHEELS = axle("a")
LIDAR = part("laser", "0.2 0.01 0.1", "0 0 1.5")
