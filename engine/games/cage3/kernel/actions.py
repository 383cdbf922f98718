"""What each action does, once the traffic pass has settled which are dropped or blocked. Each returns its result."""

from ...jit import rule
from ..state import Record
from ..terms import ARRIVED, BLUE, DRONES, GREEN, RED, Cause
from .draws import draw_share
from .sets import but_lowest, has, lowest, only


@rule
def set_block(world: Record, drone: int, source: int, blocked: bool) -> bool:
    """Block or allow a source. It is true only if that changes anything."""
    changes = has(world.scene.blocks[drone], source) != blocked
    world.scene.blocks[drone] ^= changes << source
    return changes


@rule
def exploit(world: Record, worm: int) -> bool:
    scene = world.scene
    target = scene.traffic[RED + worm].target
    if not _walk(world, RED, worm):
        return False
    scene.flagged[target] |= only(worm)  # quirk: it was meant to be noticed only half of the time
    if draw_share(world) < 0.5:
        return False
    world.shells[worm, target] += 1
    scene.intruders[target] |= only(worm)
    scene.process_alerts |= (draw_share(world) < 0.5) << target
    return True


@rule
def remove(world: Record, drone: int) -> bool:
    """Delete each shell on the drone nine times out of ten."""
    worms, removed = int(world.scene.intruders[drone]), False
    while worms:
        worm = lowest(worms)
        worms = but_lowest(worms)
        for _ in range(world.shells[worm, drone]):
            if draw_share(world) > 0.1:
                world.shells[worm, drone] -= 1
                removed = True
        if not world.shells[worm, drone]:
            world.scene.intruders[drone] &= ~only(worm)
    return removed


@rule
def seize(world: Record, worm: int) -> bool:
    """It needs only a shell, and no route."""
    target = world.scene.traffic[RED + worm].target
    if target != worm and not world.shells[worm, target]:
        return False
    take_for_red(world, target)
    return True


@rule
def take_for_red(world: Record, drone: int) -> None:
    world.scene.red |= only(drone)
    _delete_shells(world, drone, ~only(drone))


@rule
def retake(world: Record, drone: int) -> bool:
    scene = world.scene
    target = scene.traffic[BLUE + drone].target
    if has(scene.red, drone) or not _walk(world, BLUE, drone):
        return False
    if draw_share(world) < 0.25 or not has(scene.red, target):
        return False
    scene.red &= ~only(target)
    _delete_shells(world, target, ~0)
    return True


@rule
def flood(world: Record, worm: int) -> bool:
    """Quirk: a flood that was dropped is still true, and is still flagged along all of its route."""
    scene = world.scene
    traffic = scene.traffic[RED + worm]
    if not has(scene.red, worm) or traffic.fate == Cause.NO_ROUTE:
        return False
    for place in range(traffic.length):
        drone = world.routes[place, RED + worm]
        scene.flagged[drone] |= only(worm)
        if traffic.fate == Cause.BLOCKED and drone == traffic.at:
            break
    return True


@rule
def send(world: Record, source: int) -> bool:
    """A green message is lost at the first drone that red holds, even if that drone also blocks it."""
    scene = world.scene
    traffic = scene.traffic[GREEN + source]
    if _is_dropped(traffic):
        return False
    for place in range(traffic.length):
        drone = world.routes[place, GREEN + source]
        if has(scene.red, drone):
            traffic.fate, traffic.at = Cause.INTERCEPTED.value, drone
            return False
        if drone == traffic.at:
            scene.flagged[drone] |= only(source)
            return False
        scene.flagged[drone] |= (draw_share(world) < 0.05) << source
    return True


@rule
def _is_dropped(traffic: Record) -> bool:
    return bool((traffic.fate != ARRIVED) & (traffic.fate != Cause.BLOCKED))


@rule
def _walk(world: Record, colour: int, source: int) -> bool:
    """Take a Retake or an Exploit along its route, on which any drone may flag it. Return whether it arrives."""
    scene = world.scene
    traffic = scene.traffic[colour + source]
    if _is_dropped(traffic):
        return False
    for place in range(traffic.length):
        drone = world.routes[place, colour + source]
        if drone == traffic.at:
            scene.flagged[drone] |= only(source)
            return False
        share = draw_share(world)
        scene.flagged[drone] |= (share < 0.15 if colour == BLUE else share > 0.5) << source
    return True


@rule
def _delete_shells(world: Record, drone: int, worms: int) -> None:
    for worm in range(DRONES):
        if has(worms, worm):
            world.shells[worm, drone] = 0
    world.scene.intruders[drone] &= ~worms
