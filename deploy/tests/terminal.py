"""Follows a page of the docs in one shell, as a reader would, but on ports that are free."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from pages import blocks
from support import CHECKOUT, GATEWAY, free_port_pair

LISTENERS = (9324, 9334, 9344, 9424)
STEP_DONE = "the step is done"
READY = "until curl -sf http://127.0.0.1:9324/readyz; do kill -0 $!; sleep 0.1; done"


class Terminal:
    def __init__(self, folder: Path) -> None:
        self.folder, self.steps = folder, 0
        # The ports that pages name, and those that stand in for them.
        self.ports: dict[str, int] = {}
        for written in LISTENERS:
            port = free_port_pair()
            self.ports |= {str(written): port, str(written + 1): port + 1}
        shutil.copytree(CHECKOUT / "examples", folder / "examples", ignore=lambda *_: ["data"])
        for example in folder.glob("examples/rehearsal/*.toml"):
            example.write_text(self.on_free_ports(example.read_text()))
        # With a home of its own and none of the caller's variables, no command finds a real account.
        env = {
            "PATH": f"{GATEWAY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        # `timeout` ends the whole process group, so a step that hangs fails the test.
        self.shell = subprocess.Popen(
            ["timeout", "300", "bash", "-e"],
            cwd=folder,
            env=env,
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    def on_free_ports(self, text: str) -> str:
        return re.sub(r"\b9\d{3}\b", lambda port: str(self.ports.get(port[0], port[0])), text)

    def run(self, script: str) -> str:
        """What the script writes to stdout. A command that fails ends the shell, and the test."""
        for call in re.findall(r"\baws .*", script):
            assert "--endpoint-url http://127.0.0.1:" in call, f"this would call AWS: {call}"
        self.steps += 1
        step = self.folder / f"step-{self.steps}"
        step.write_text(self.on_free_ports(script))
        # A subshell in the background keeps the pipe open, so the shell says when it has ended.
        line = f"trap 'echo ended' EXIT; source {step} </dev/null >{step}.out; echo {STEP_DONE}"
        print(line, file=self.shell.stdin, flush=True)
        answer, output = self.shell.stdout.readline(), step.with_suffix(".out").read_text()
        assert answer.strip() == STEP_DONE, f"{script}\n{output}"
        return output

    def serve(self, command: str) -> None:
        """Stands for a second terminal, where the reader stops the last gateway and starts this one."""
        self.run(f"[[ -z $served ]] || {{ kill $served; wait $served; }}\n{command} &\nserved=$!")
        self.run(READY)

    def follow(self, page: str) -> None:
        """Runs the page's blocks in order. docs/contributing.md says how a page marks them."""
        for language, text, note in blocks(page):
            if note.startswith("not run") or (
                note == "slow" and "QF_SLOW_GUIDES" not in os.environ
            ):
                continue
            if language == "toml" and (name := re.match(r"# (\w+\.\w+)\n", text)):
                self.run(f"cat >{name[1]} <<'END'\n{text}END")
            elif language == "sh" and (server := re.search(r"^qferry serve[^&\n]*$", text, re.M)):
                self.run(text[: server.start()])
                self.serve(server[0])
                self.run(text[server.end() :])
            elif language == "sh":
                self.run(text)
            elif language == "console":
                for command, shown in re.findall(
                    r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M
                ):
                    self.expect(command, shown)

    def expect(self, command: str, shown: str) -> None:
        """A line of three dots in `shown` stands for any lines."""
        parts = self.on_free_ports(shown).split("...\n")
        output = self.run(command)
        pattern = r"(?:.*\n)*?".join(map(re.escape, parts))
        assert re.fullmatch(pattern, output), f"$ {command}\n{output}\nThe page shows:\n{shown}"
