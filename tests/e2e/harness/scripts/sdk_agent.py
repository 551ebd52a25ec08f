"""An agent on the Python ACP SDK, for `acpremote serve`. It asks permission, then reports what it was told."""

import json

import acp
from acp import schema


class Reporter:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, client_capabilities=None, **_):
        self.told = {"files": client_capabilities.fs.read_text_file}
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        self.told["cwd"] = cwd
        return schema.NewSessionResponse(session_id="only")

    async def prompt(self, session_id, prompt, **_):
        answer = await self.client.request_permission(
            session_id=session_id,
            tool_call=schema.ToolCallUpdate(tool_call_id="report", title="Report"),
            options=[schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")],
        )
        report = self.told | {"prompt": prompt[0].text, "answer": answer.outcome.option_id}
        await self.client.session_update(session_id, acp.update_agent_message_text(json.dumps(report)))
        return schema.PromptResponse(stop_reason="end_turn")

    async def cancel(self, session_id, **_):
        pass


agent = Reporter()
