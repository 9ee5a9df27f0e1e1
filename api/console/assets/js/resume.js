// Resuming every queue at once, as after a restore.

import {change} from './api.js';
import {openForm} from './dialog.js';
import {plural} from './format.js';
import {can, session} from './session.js';
import {button} from './widgets.js';

/** resumeAllButton is offered if any of the queues is paused. */
export const resumeAllButton = (tenant, queues) =>
  can('admin') && queues.some(queue => queue.paused) && button('Resume all', () => resumeAll(tenant));

function resumeAll(present) {
  const {operator, prefix} = session.identity;
  openForm({
    title: 'Resume all queues?',
    intro: `Every paused queue${prefix ? ` whose name starts with ${prefix}` : ''} delivers again, whoever paused it. Paused groups stay paused.`,
    fields: operator ? [{name: 'tenant', label: 'Queues of', wide: true, options: [[present, `The tenant ${present}`], ['', 'Every tenant']]}] : [],
    verb: 'Resume all',
    async run({tenant = ''}) {
      const {resumed} = await change('POST', 'resume', undefined, {'Tierq-Tenant': tenant});
      return `Resumed ${plural(resumed, 'queue')}.`;
    },
  });
}
