"""Pieces of SDF, from which the tests write their worlds, and measurements of the result."""

import cmath

CUBE = "<box><size>1 1 1</size></box>"
STATIC = "<static>true</static>"


def pose(*values, **attributes):
    """A <pose>, padded with zeros to six numbers."""
    words = "".join(f" {key}='{value}'" for key, value in attributes.items())
    return f"<pose{words}>{' '.join(map(str, [*values, *[0] * (6 - len(values))]))}</pose>"


def box(x, y, z):
    return f"<box><size>{x} {y} {z}</size></box>"


def link(shape=CUBE, inside="", name="link", in_collision=""):
    collision = f"<collision name='c'>{in_collision}<geometry>{shape}</geometry></collision>"
    return f"<link name='{name}'>{inside}{collision}</link>"


def model(name, *inside):
    return f"<model name='{name}'>{''.join(inside)}</model>"


def static_model(name, shape=CUBE, *position):
    """A static model of one shape."""
    return model(name, STATIC, pose(*position), link(shape))


def include(uri, *inside):
    return f"<include><uri>{uri}</uri>{''.join(inside)}</include>"


def sdf(*inside):
    return f"<?xml version='1.0'?>\n<sdf version='1.9'>\n{''.join(inside)}\n</sdf>\n"


def world(*inside):
    return sdf("<world name='default'>", "\n".join(inside), "</world>")


def centers(obstacle):
    """The center of each of a model's volumes in the world, to a micrometer."""
    rotation, position = (
        cmath.exp(1j * obstacle.pose.yaw),
        complex(obstacle.pose.x, obstacle.pose.y),
    )
    points = (volume.bounds.mean(axis=0) for volume in obstacle.shape.volumes)
    flat = ((position + rotation * complex(x, y), z) for x, y, z in points)
    return [tuple(round(float(value), 6) for value in (at.real, at.imag, z)) for at, z in flat]


def model_size(obstacle):
    low, high = obstacle.shape.bounds
    return (high - low).tolist()
