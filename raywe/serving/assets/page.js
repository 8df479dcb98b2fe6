// Text only ever enters the page through textContent, value and Option, never as markup.
"use strict";
const element = (id) => document.getElementById(id);
const [source, target, text, translation, swap, statusLine] =
  ["source", "target", "text", "translation", "swap", "status"].map(element);
let languages = [], detected = null, timer = null, latest = 0;

const named = (code) => languages.find((language) => language.code === code);
const sourceCode = () => (source.value === "auto" ? detected : source.value);

async function call(path, fields) {
  const options = fields && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
  };
  const response = await fetch(path, options);
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function show(best, others, message, isWrong = false) {
  translation.textContent = best;
  element("alternatives").replaceChildren(
    ...others.map((other) => Object.assign(document.createElement("li"), { textContent: other, dir: "auto" })));
  element("more").hidden = others.length === 0;
  statusLine.textContent = message;
  statusLine.className = isWrong ? "wrong" : "";
  swap.disabled = !named(target.value)?.targets.includes(sourceCode());
}

async function translate() {
  const turn = ++latest; // A slow reply must not replace a later one.
  if (!text.value.trim()) return show("", [], "");
  try {
    const reply = await call("translate", {
      q: text.value, source: source.value, target: target.value,
      alternatives: 3, api_key: element("key").value,
    });
    if (turn !== latest) return;
    detected = reply.detectedLanguage?.language;
    show(reply.translatedText, reply.alternatives, detected ? `Detected: ${named(detected).name}` : "");
  } catch (error) {
    if (turn === latest) show("", [], error.message, true);
  }
}

function choose(from, to) {
  source.value = from;
  const codes = named(from)?.targets ?? [...new Set(languages.flatMap((language) => language.targets))];
  target.replaceChildren(...codes.map((code) => new Option(named(code).name, code, false, code === to)));
  translate();
}

async function start() {
  const settings = await call("frontend/settings");
  languages = await call("languages");
  element("key-row").hidden = !settings.keyRequired;
  const sources = languages.filter((language) => language.targets.length);
  source.append(new Option("Detect language", "auto"), ...sources.map(({ name, code }) => new Option(name, code)));
  source.onchange = () => choose(source.value, target.value);
  target.onchange = translate;
  text.oninput = element("key").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(translate, settings.frontendTimeout);
  };
  swap.onclick = () => {
    text.value = translation.textContent || text.value;
    choose(target.value, sourceCode());
  };
  choose(settings.language.source.code, settings.language.target.code);
}

start().catch((error) => show("", [], error.message, true));
