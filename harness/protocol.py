"""A visitor without a browser, who speaks Streamlit's own protocol. Thirty of them fit on a small machine."""

import json
import secrets
from contextlib import ExitStack
from urllib.parse import urlsplit

import requests
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.sync.client import connect

PATIENCE_SECONDS = 300


class Client(ExitStack):
    """One new session at a URL. `elements` holds what the page was sent, as (kind, message), in order."""

    def __init__(self, url, visitor=None, headers=None):
        super().__init__()
        parts = urlsplit(url)
        self._origin, self.page, self.query = f"http://{parts.netloc}", parts.path.strip("/"), parts.query
        self._http = self.enter_context(requests.Session())
        self._http.trust_env = False
        # The server closes an idle connection after 5 s. A browser then tries again, but requests does not.
        self._http.headers["Connection"] = "close"
        self._http.get(f"{self._origin}/_stcore/health")
        self._xsrf = self._http.cookies["_streamlit_xsrf"]
        self.visitor = visitor or secrets.token_hex(16)
        cookie = f"_streamlit_xsrf={self._xsrf}; crossbits_visitor={self.visitor}"
        self._socket = self.enter_context(
            connect(
                f"ws://{parts.netloc}/_stcore/stream",
                subprotocols=["streamlit", self._xsrf],
                additional_headers={"Cookie": cookie, **(headers or {})},
                max_size=None,
                proxy=None,
                ping_interval=None,
            )
        )
        self.run()

    def go(self, page, query=""):
        self.page, self.query = page, query
        return self.run()

    def run(self, *states):
        """Run the page with these widgets changed, and wait for its end."""
        message = BackMsg()
        message.rerun_script.page_name, message.rerun_script.query_string = self.page, self.query
        message.rerun_script.widget_states.widgets.extend(states)
        self._socket.send(message.SerializeToString())
        drawn = {}
        while True:
            kind, reply = self._receive()
            if kind == "new_session":
                self._session, drawn = reply.new_session.initialize.session_id, {}
            elif kind == "page_info_changed":
                self.query = reply.page_info_changed.query_string
            elif kind == "delta" and reply.delta.HasField("new_element"):
                drawn[tuple(reply.metadata.delta_path)] = reply.delta.new_element
            elif kind == "script_finished" and reply.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
                kinds = ((element.WhichOneof("type"), element) for _, element in sorted(drawn.items()))
                self.elements = [(kind, getattr(element, kind)) for kind, element in kinds]
                assert not self.all("exception"), (self.page, self.query, self.all("exception")[0].type)
                return self

    def all(self, *kinds):
        return [element for kind, element in self.elements if kind in kinds]

    def labelled(self, kind, label):
        return next(element for element in self.all(kind) if element.label == label)

    def html(self):
        return "".join(element.body for element in self.all("html"))

    def figures(self):
        """Return each figure's vertical axis and traces."""
        specs = (json.loads(chart.spec) for chart in self.all("plotly_chart"))
        return [(spec["layout"]["yaxis"]["title"]["text"], spec["data"]) for spec in specs]

    def type(self, label, text):
        return self.run(WidgetState(id=self.labelled("text_input", label).id, string_value=text))

    def slide(self, label, stop):
        return self.run(
            WidgetState(id=self.labelled("slider", label).id, string_array_value={"data": [stop]})
        )

    def press(self, label):
        return self.run(WidgetState(id=self.labelled("button", label).id, trigger_value=True))

    def upload(self, label, files):
        """Give an uploader the files, a mapping of names to bytes."""
        asked = BackMsg(
            file_urls_request={"request_id": "1", "file_names": list(files), "session_id": self._session}
        )
        self._socket.send(asked.SerializeToString())
        kind = None
        while kind != "file_urls_response":
            kind, reply = self._receive()
        state = WidgetState(id=self.labelled("file_uploader", label).id)
        for (name, data), urls in zip(files.items(), reply.file_urls_response.file_urls, strict=True):
            sent = self._http.put(
                self._origin + urls.upload_url,
                files={name: (name, data)},
                headers={"X-Xsrftoken": self._xsrf},
            )
            sent.raise_for_status()
            infos = state.file_uploader_state_value.uploaded_file_info
            infos.add(name=name, size=len(data), file_id=urls.file_id, file_urls=urls)
        return self.run(state)

    def _receive(self):
        reply = ForwardMsg.FromString(self._socket.recv(PATIENCE_SECONDS))
        return reply.WhichOneof("type"), reply
