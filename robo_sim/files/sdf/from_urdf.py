"""A URDF as SDF, which is how Gazebo takes one too."""

from xml.etree.ElementTree import Element, SubElement

from robo_sim.core.errors import InputError


def as_sdf(robot: Element) -> Element:
    """With only what this reader uses: poses, shapes, joints, plugins and sensors."""
    sdf = Element("sdf")
    model = SubElement(sdf, "model", name=robot.get("name", ""))
    for tag in ("plugin", "static"):
        model.extend(robot.findall(f"gazebo/{tag}"))
    joints = {_link_of(joint, "child"): joint for joint in robot.findall("joint")}
    for link in robot.findall("link"):
        name = link.get("name", "")
        converted = SubElement(model, "link", name=name)
        if name in joints:
            _add_pose(converted, joints[name], _link_of(joints[name], "parent"))
        converted.extend(link.findall("visual"))
        converted.extend([_collision(collision) for collision in link.findall("collision")])
    if (first := model.find("link")) is None:
        raise InputError("is a URDF without links")
    first.extend(robot.findall("gazebo/sensor"))
    for child, joint in joints.items():
        converted = SubElement(model, "joint", joint.attrib)
        SubElement(converted, "parent").text = _link_of(joint, "parent")
        SubElement(converted, "child").text = child
    return sdf


def _link_of(joint: Element, end: str) -> str:
    return next((element.get("link", "") for element in joint.findall(end)), "")


def _add_pose(converted: Element, original: Element, relative_to: str = "") -> None:
    origin = next((element.attrib for element in original.findall("origin")), {})
    pose = SubElement(converted, "pose", relative_to=relative_to)
    pose.text = f"{origin.get('xyz', '0 0 0')} {origin.get('rpy', '0 0 0')}"


def _collision(collision: Element) -> Element:
    """A shape's attributes become tags of the same names."""
    converted = Element("collision")
    _add_pose(converted, collision)
    for shape in collision.findall("geometry/*"):
        sizes = SubElement(SubElement(converted, "geometry"), shape.tag)
        for key, value in shape.attrib.items():
            SubElement(sizes, "uri" if key == "filename" else key).text = value
    return converted
