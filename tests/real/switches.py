"""What switches a machine: OpenIPMI's BMC, a network card that hears magic packets, and a plug."""

import asyncio
import os
import socket

from aiohttp import web

from tests.real import network, scratch, start, write

PASSWORD = "correct-horse"
RUNNING_WATTS, STANDBY_WATTS = 45.0, 0.6

_BMC = """\
name "bmc"
set_working_mc 0x20
startlan 1
  addr {address} 623
  priv_limit admin
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 00112233445566778899aabbccddeeff
endlan
chassis_control "{chassis}"
user 2 true "admin" "{password}" admin 10 md5
"""
_CONTROLLER = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 0 0x9f 1 1\nmc_enable 0x20\n"
# ipmi_sim runs a program for each chassis command. This one hands its words to the tests.
_CHASSIS = '#!/bin/sh\necho "$@" > {home}/question\ncat {home}/answer\n'


def add_bmc(machine):
    """Give the machine a BMC, and return its address."""
    home, address = scratch() / machine.node / "bmc", network.device_address(machine.index)
    chassis = write(home / "chassis", _CHASSIS.format(home=home), 0o755)
    for pipe in ("question", "answer"):
        os.mkfifo(home / pipe)
    questions = os.open(home / "question", os.O_RDWR)
    actions = {
        "set power 1": ("on", machine.switch_on),
        "set power 0": ("cut", machine.cut_power),
        "set shutdown 1": ("soft", machine.press_button),
    }

    def answer():
        question = os.read(questions, 1024).decode().strip()
        reading = question == "get power"
        (home / "answer").write_text(f"power:{machine.powered:d}\n" if reading else "")
        if question.startswith("set"):
            verb, action = actions[question]
            machine.commands.append(f"ipmi {verb}")
            action()

    asyncio.get_running_loop().add_reader(questions, answer)
    config = write(home / "lan", _BMC.format(address=address, chassis=chassis, password=PASSWORD))
    controller = write(home / "controller", _CONTROLLER)
    start(f"{machine.name}-bmc", "ipmi_sim", "-n", "-c", config, "-f", controller, "-s", home)
    return address


def add_network_card(machine):
    """Have a magic packet for the machine's address switch it on, or resume it."""
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind((network.BROADCAST, 9))

    def receive():
        if listener.recv(1024) == b"\xff" * 6 + bytes.fromhex(machine.MAC.replace(":", "")) * 16:
            if machine.commands[-1:] != ["magic packet"]:  # they come in bursts
                machine.commands.append("magic packet")
            machine.wake_on_lan()

    asyncio.get_running_loop().add_reader(listener, receive)


async def add_plug(machine):
    """Put the machine behind an imitation of a Shelly plug with a meter. Return its address."""
    relay = {"output": True}

    async def set_relay(request):
        relay["output"] = request.query["on"] == "true"
        if relay["output"]:
            machine.commands.append("plug on")
            machine.switch_on()
        else:
            machine.commands.append("plug cut while running" if machine.powered else "plug off")
            machine.cut_power()
        return web.json_response({})

    async def get_status(_):
        # QEMU exits when its guest has powered off, so this stays high for the whole shutdown.
        watts = RUNNING_WATTS if machine.powered else STANDBY_WATTS
        return web.json_response(relay | {"id": 0, "apower": watts if relay["output"] else 0.0})

    plug = web.Application()
    plug.router.add_get("/rpc/Switch.Set", set_relay)
    plug.router.add_get("/rpc/Switch.GetStatus", get_status)
    runner, address = web.AppRunner(plug), network.device_address(machine.index)
    await runner.setup()
    await web.TCPSite(runner, address, 80).start()
    return address
