// Charts over time. Shapes are in fractions of the plot and labels are HTML, so nothing is measured
// and neither text nor texture stretches.

import {h, svg, update} from './dom.js';
import {clock} from './format.js';
import {route, setParams} from './route.js';
import {swatch, texture} from './tiers.js';
import {button, card, empty} from './widgets.js';

// For each chart that is being pointed at, by title: the index of the point.
const cursors = new Map();

const hour = 3_600_000;

const showsDay = () => route().params.span === 'day';

/** inSpan keeps the last hour, unless the whole day was asked for: across a day, the last minutes are a hairline. */
export const inSpan = points => points.filter(point => showsDay() || Date.parse(points.at(-1).at) - Date.parse(point.at) <= hour);

const spanButton = () => button(showsDay() ? 'Show hour' : 'Show day', () => setParams({span: showsDay() ? '' : 'day'}), {class: 'link', 'data-key': 'span'});

/** ceiling is the top of an axis: a round multiple of the largest of units that fits. */
export function ceiling(highest, units = [1]) {
  const unit = units.findLast(size => size <= highest) ?? 1;
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, highest / unit)));
  const steps = magnitude < 10 ? [1, 2, 4, 6, 8, 10] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];
  return unit * magnitude * steps.find(step => step * magnitude * unit >= highest);
}

export const byteUnits = [0, 1, 2, 3, 4, 5].map(power => 1024 ** power);

/** frame puts a grid and axis labels around shapes. */
export function frame({top, tick, labels, attributes}, ...shapes) {
  return h('div.frame',
    h('div.ticks', {'aria-hidden': 'true'}, [top, top / 2, 0].map(value => h('span', tick(value)))),
    svg('svg.plot', attributes, ['0', '50%', '100%'].map(y => svg('line.grid', {x2: '100%', y1: y, y2: y})), shapes),
    h('div.labels', {'aria-hidden': 'true'}, labels.map(label => h('span', label))));
}

/**
 * chart draws series of {label, value(point)} over points. Those with a tier are stacked, and
 * the others are lines. format writes values in the legend, and tick on the axis.
 */
export function chart(spec) {
  const {title, points, series, format, tick = format, units} = spec;
  if (points.length < 2) return card(title, null, empty('No trend yet', 'It appears once the server has taken two samples.'));

  const times = points.map(point => Date.parse(point.at));
  const span = times.at(-1) - times[0] || 1;
  const xs = times.map(at => (at - times[0]) / span);
  const heights = series.map((one, i) => points.map(point =>
    (one.tier ? series.slice(i) : [one]).reduce((sum, {value}) => sum + value(point), 0)));
  const top = ceiling(Math.max(...heights.flat()), units);
  const outline = i => heights[i].map((height, j) => `${xs[j].toFixed(4)},${(1 - height / top).toFixed(4)}`).join(' ');
  const cursor = cursors.get(title);
  const shown = points[cursor] ?? points.at(-1);

  const plot = frame(
    {top, tick, labels: [0, 0.5, 1].map(x => clock(times[0] + x * span)), attributes: pointing(spec, xs)},
    series.map((one, i) => one.tier ? area(`${title}-${one.tier}`.replaceAll(' ', '-'), one.tier, outline(i)) : line(i, outline(i))),
    cursor in xs && svg('line.cursor', {x1: `${100 * xs[cursor]}%`, x2: `${100 * xs[cursor]}%`, y2: '100%'}));
  const legend = h('ul.legend', series.map((one, i) =>
    h('li', h('span.tier', one.tier ? swatch(one.tier) : stroke(i), one.label), h('b', format(one.value(shown))))));
  return card(title, h('small', `${clock(shown.at)} UTC · `, spanButton()), plot, legend);
}

// Each area reaches the floor, and the colder ones are painted over it.
const area = (id, tier, outline) => [
  svg('clipPath', {id, clipPathUnits: 'objectBoundingBox'}, svg('polygon', {points: `0,1 ${outline} 1,1`})),
  svg('rect', {width: '100%', height: '100%', fill: texture(tier), 'clip-path': `url(#${id})`}),
];

const line = (i, outline) => svg('svg.stretch', {viewBox: '0 0 1 1', preserveAspectRatio: 'none'},
  i === 0 && svg('polygon.wash', {points: `0,1 ${outline} 1,1`}),
  svg(`polyline.line.line-${i}`, {points: outline}));

const stroke = i => svg('svg.stroke', {'aria-hidden': 'true'}, svg(`line.line.line-${i}`, {x2: '100%', y1: '50%', y2: '50%'}));

// pointing lets the pointer and the arrow keys choose the point that the legend shows.
function pointing(spec, xs) {
  const point = (event, index) => {
    cursors.set(spec.title, index);
    update(event.currentTarget.closest('section'), chart(spec));
  };
  const release = event => point(event, undefined);
  return {
    role: 'img',
    tabindex: 0,
    'aria-label': `${spec.title}. The left and right arrow keys move through time.`,
    onpointerleave: release,
    onblur: () => cursors.delete(spec.title),
    onpointermove(event) {
      const {left, width} = event.currentTarget.getBoundingClientRect();
      const distances = xs.map(x => Math.abs(x - (event.clientX - left) / width));
      point(event, distances.indexOf(Math.min(...distances)));
    },
    onkeydown(event) {
      const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
      const last = xs.length - 1;
      if (step) point(event, Math.max(0, Math.min(last, (cursors.get(spec.title) ?? last) + step)));
    },
  };
}
