// The dialog that sends a message.

import { button, el } from "./dom.js";
import { act, ask, choice, field } from "./forms.js";

/** @param {import("./queue.js").Details} details */
export function askToSend({ queue, fifo, attributes }) {
  const body = el("textarea", { required: true, rows: 8, spellcheck: false });
  const group = el("input", { required: true });
  const dedup = el("input", { required: attributes.ContentBasedDeduplication !== "true" });
  const delay = el("input", { type: "number", min: "0", max: "900", placeholder: attributes.DelaySeconds ?? "0" });
  const editor = attributeEditor();
  // A FIFO queue has one delay for all its messages.
  const particular = fifo ? [field("Group", group), field("Deduplication id", dedup)] : [field("Delay in seconds", delay)];
  const content = [field("Body", body), ...particular, editor.root];
  ask(`Send to ${queue.name}`, content, el("button", { className: "primary" }, "Send"), async () => {
    const message = {
      body: body.value,
      group: group.value || null,
      dedup_id: dedup.value || null,
      delay_seconds: delay.value ? delay.valueAsNumber : null,
      attributes: editor.read(),
    };
    await act(queue.name, "send", message, describe);
  });
}

/** @param {{ MessageId: string, duplicate: boolean | null }} answer */
function describe({ MessageId, duplicate }) {
  if (duplicate) return `Dropped as a duplicate of ${MessageId}, which had the same deduplication id.`;
  if (duplicate === null) return `Accepted as ${MessageId}. This backend does not say whether it dropped it as a duplicate.`;
  return `Sent as ${MessageId}.`;
}

function attributeEditor() {
  /** @type {Set<{ name: HTMLInputElement, type: HTMLSelectElement, value: HTMLInputElement }>} */
  const rows = new Set();
  const adder = button("Add an attribute", add);

  function add() {
    const inputs = {
      name: el("input", { required: true, placeholder: "Name", ariaLabel: "Attribute name" }),
      type: choice("Attribute type", { String: "String", Number: "Number", Binary: "Binary, in base64" }),
      value: el("input", { required: true, placeholder: "Value", ariaLabel: "Attribute value" }),
    };
    const row = el("div", { className: "attribute" }, ...Object.values(inputs), button("Remove", remove));
    function remove() {
      rows.delete(inputs);
      row.remove();
      adder.focus();
    }
    rows.add(inputs);
    adder.before(row);
    inputs.name.focus();
  }

  function read() {
    const entries = [...rows].map(({ name, type, value }) => [
      name.value,
      { DataType: type.value, [type.value === "Binary" ? "BinaryValue" : "StringValue"]: value.value },
    ]);
    if (new Set(entries.map(([name]) => name)).size < entries.length) throw new Error("Two attributes have the same name.");
    return Object.fromEntries(entries);
  }
  return { root: el("div", {}, adder), read };
}
