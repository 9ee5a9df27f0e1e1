// Form fields. A field is {name, label, kind, value, hint, placeholder, required}, with one of
// {lines} for a text area, {options} for a choice or {check} for a checkbox.

import {h} from './dom.js';
import {text} from './values.js';

export function field(spec) {
  const hint = spec.hint && h('small', spec.hint);
  if (spec.check) {
    const box = h('input', {type: 'checkbox', name: spec.name, checked: Boolean(spec.value)});
    return h('label.check', box, h('span', spec.label, hint));
  }
  return h('label.field', {class: (spec.lines || spec.wide) && 'wide'}, h('span', spec.label), control(spec), hint);
}

function control({name, kind = text, value, placeholder, required, lines, options}) {
  if (options) {
    return h('select', {name}, options.map(([option, label]) => h('option', {value: option, selected: option === value}, label)));
  }
  const shown = value === undefined ? '' : kind.show(value);
  const common = {name, placeholder, required, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false'};
  return lines ? h('textarea', {...common, rows: lines}, shown) : h('input', {...common, ...kind.attributes, value: shown});
}

/**
 * readFields parses a form. An empty field is undefined, unless it is verbatim: then it is not trimmed either.
 * A field that was not touched keeps its value, even one that its control cannot hold.
 */
export function readFields(form, specs) {
  const read = spec => spec.value && !isEdited(form, spec.name) ? spec.value : readField(form.elements.namedItem(spec.name), spec);
  return Object.fromEntries(specs.map(spec => [spec.name, read(spec)]));
}

function readField(element, {label, kind = text, check, verbatim}) {
  if (check) return element.checked;
  if (verbatim) return element.value;
  try {
    const typed = element.value.trim();
    return typed ? kind.parse(typed) : undefined;
  } catch (error) {
    element.closest('details')?.setAttribute('open', '');
    element.focus();
    throw new Error(`${label}: ${error.message}`);
  }
}

/** isEdited reports whether a field differs from what the form opened with. */
export function isEdited(form, name) {
  const element = form.elements.namedItem(name);
  if (element.type === 'select-one') return !element.selectedOptions[0].defaultSelected;
  if (element.type === 'checkbox') return element.checked !== element.defaultChecked;
  const untouched = element.cloneNode();
  untouched.value = element.defaultValue; // a control drops what it cannot hold, such as a line break
  return element.value !== untouched.value;
}

/** inLabels rewords a refusal by the server, which calls the fields by their names in the API. Quoted text is the user's own. */
export const inLabels = (detail, specs) => detail.replace(/"[^"]*"|(?<=^|; )[a-z_.]+|\b[a-z]+[_.][a-z_.]*[a-z]/g, word => {
  const label = specs.find(({name}) => name === word)?.label;
  return label ? label + (word.endsWith('_seconds') ? ' (in seconds)' : '') : word;
});

/** confirmField has a name typed, so that neither a stray key nor the wrong tab can destroy anything. */
export const confirmField = name => ({name: 'confirm', label: `Type ${name} to confirm`, wide: true});

export function checkConfirmed(typed, name) {
  if (typed !== name) throw new Error(`That is not ${name}. Nothing was changed.`);
}

/** submitted makes a submit handler that stays on the page. */
export const submitted = handle => event => {
  event.preventDefault();
  handle(event.currentTarget);
};
