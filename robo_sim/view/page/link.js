// The connection to a running simulator: a stream of JSON lines in, and orders out.

const SILENCE = 4000; // ms; the simulator speaks twice a second
const RETRY = 1000; // ms
const LOST = "Connection lost: trying again";
const REFUSALS = {
  403: "This address is no longer valid: open the one that the simulator printed",
  503: "Too many pages are open: close one",
};

export class Link {
  #sending = Promise.resolve();
  #waiting = 0;

  /** `onFault` gets the cause in words. */
  constructor(onMessage, onFault) {
    Object.assign(this, { onMessage, onFault });
  }

  /** Connects again and again, until the simulator says that it has ended. */
  async listen() {
    for (;;) {
      const fault = await this.#stream();
      if (!fault) return;
      this.onFault(fault);
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }

  /** One after the other, so that a stop can't overtake the command before it. */
  send(order) {
    const request = { method: "POST", body: JSON.stringify(order) };
    this.#waiting++;
    this.#sending = this.#sending
      .then(() =>
        fetch(`/orders${location.search}`, { ...request, signal: AbortSignal.timeout(SILENCE) }),
      )
      .catch(() => {}) // the stream tells of a lost connection
      .then(() => this.#waiting--);
  }

  get isBusy() {
    return this.#waiting > 0;
  }

  /** Returns why it broke off; nothing if the simulator has ended. */
  async #stream() {
    const connection = new AbortController();
    const unlessSilent = (promise) => {
      const watchdog = setTimeout(() => connection.abort(), SILENCE);
      return promise.catch(() => undefined).finally(() => clearTimeout(watchdog));
    };
    const response = await unlessSilent(
      fetch(`/stream${location.search}`, { signal: connection.signal }),
    );
    if (!response?.ok) return REFUSALS[response?.status] ?? LOST;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (;;) {
      const text = (await unlessSilent(reader.read()))?.value;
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
