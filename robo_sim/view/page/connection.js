// The connection to a running simulator: a stream of JSON lines in, and commands out.

const TIMEOUT = 4000; // ms; the simulator sends a heartbeat twice a second
const RETRY = 1000; // ms
const LOST = "Connection lost: trying again";
const HTTP_ERRORS = {
  403: "This address is no longer valid: open the one that the simulator printed",
  503: "Too many pages are open: close one",
};

export class Connection {
  #sending = Promise.resolve();
  #waiting = 0;

  /** `onError` gets a message for the user. */
  constructor(onMessage, onError) {
    Object.assign(this, { onMessage, onError });
  }

  /** Connect, and keep reconnecting until the simulator says that it has ended. */
  async listen() {
    for (;;) {
      const error = await this.#stream();
      if (!error) return;
      this.onError(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }

  /** Queue a command. They go in sequence, so that a stop can't overtake the one before it. */
  send(command) {
    const request = { method: "POST", body: JSON.stringify(command) };
    this.#waiting++;
    this.#sending = this.#sending
      .then(() =>
        fetch(`/commands${location.search}`, { ...request, signal: AbortSignal.timeout(TIMEOUT) }),
      )
      .catch(() => {}) // the stream tells of a lost connection
      .then(() => this.#waiting--);
  }

  get isBusy() {
    return this.#waiting > 0;
  }

  /** Read the stream, and return why it broke off; empty if the simulator has ended. */
  async #stream() {
    const controller = new AbortController();
    const withTimeout = (promise) => {
      const watchdog = setTimeout(() => controller.abort(), TIMEOUT);
      return promise.catch(() => undefined).finally(() => clearTimeout(watchdog));
    };
    const response = await withTimeout(
      fetch(`/stream${location.search}`, { signal: controller.signal }),
    );
    if (!response?.ok) return HTTP_ERRORS[response?.status] ?? LOST;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (;;) {
      const text = (await withTimeout(reader.read()))?.value;
      if (!text) return LOST;
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const message of lines.map((line) => JSON.parse(line))) {
        await this.onMessage(message);
        if (message.status.ended) return "";
      }
    }
  }
}
