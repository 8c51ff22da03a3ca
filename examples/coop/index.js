// A signal plugin for ROOST Coop. It asks `playbookc serve` about an item, and gives Coop's rules
// the label. Whenever the service does not decide by itself, it gives NEEDS_REVIEW instead.

const VERSION = '0.2.0';
const NEEDS_REVIEW = 'NEEDS_REVIEW';
const SIGNAL = 'PLAYBOOKC_LABEL';
const OUTPUT = { scalarType: 'STRING' };
const USUAL_SECONDS = 35; // just over the service's own deadline

const field = (key, label, required, inputType = 'text') => ({ key, label, required, inputType });

const section = (id, title, label, value) => ({ id, title, fields: [{ label, value }] });

// Coop loads no plugin that lacks one of these seven sections, and shows them to its users.
const modelCard = {
  modelName: 'A playbookc playbook',
  version: VERSION,
  sections: [
    section('trainingData', 'Training data', 'Data',
      'None. A playbook is rules and SQL that your team writes. It may also ask a language model ' +
      'that you choose, whose provider describes its training.'),
    section('policyAndTaxonomy', 'Policy and taxonomy', 'Labels',
      `Those of your playbook, and ${NEEDS_REVIEW} whenever a person must decide.`),
    section('annotationMethodology', 'Annotation', 'Method',
      'No labelled data is shipped. Your own reviewers\' answers can be recorded in the audit trail.'),
    section('performanceBenchmarks', 'Performance', 'Accuracy',
      'It depends on your playbook. Measure it with `playbookc backtest` and `playbookc eval`.'),
    section('biasAndLimitations', 'Bias and limitations', 'Limits',
      'A playbook sees only what its queries return, and carries the biases of its rules and of ' +
      'any model. A model can be persuaded by the content that it reads.'),
    section('implementationGuidance', 'Using it', 'Rules',
      `Write a rule for each label that you act on, and one that sends ${NEEDS_REVIEW} to a queue. ` +
      'A failure of the service gives that label too.'),
    section('relevantLinks', 'Links', 'Manual', 'docs/from-coop.md, in playbookc\'s repository.'),
  ],
};

const manifest = {
  id: 'PLAYBOOKC',
  name: 'playbookc',
  version: VERSION,
  description: 'Decides an item with a playbook.',
  requiresConfig: true,
  configurationFields: [
    field('url', 'The address of the service', true),
    field('token', 'A token with the scope decide', false, 'password'),
    field('playbook', 'The id of the playbook', true),
    field('input', 'The input that takes a single field, such as an id', false),
    field('seconds', 'How long to wait', false),
  ],
  signalTypeIds: [SIGNAL],
  modelCard,
};

async function call(config, signal, path, body) {
  const response = await fetch(config.url.replace(/\/+$/, '') + path, {
    method: body ? 'POST' : 'GET',
    headers: {
      'content-type': 'application/json',
      ...(config.token && { authorization: `Bearer ${config.token}` }),
    },
    body: body && JSON.stringify(body),
    redirect: 'error',
    signal,
  });
  const answer = await response.json();
  // The message may quote the item, so only the code and the field are logged.
  if (!response.ok) throw new Error(`${answer.error?.code} ${answer.error?.field ?? ''}`);
  return answer;
}

// A field that refers to another item or a user holds an object, whose id is what a query needs.
const plain = (value) => value?.id ?? value;

// Returns what an item holds at an input's `from`, or undefined.
function atPath(holder, path) {
  return path.split('.').reduce((part, step) => {
    if (part == null) return undefined;
    if (typeof part !== 'object' || (Array.isArray(part) && !/^\d+$/.test(step))) {
      throw new Error(`the item has another shape than the path ${path}`);
    }
    return Object.hasOwn(part, step) ? part[step] : undefined;
  }, holder);
}

// Returns a value as `inputs` takes it. Of a list's objects, only the declared fields are sent.
function shaped(schema, value) {
  if (!Array.isArray(value)) return plain(value);
  const fields = schema?.items?.properties;
  if (!fields) return value.map(plain);
  return value.map((item) => Object.fromEntries(Object.entries(fields).map(
    ([name, each]) => [name, shaped(each, atPath(item, each['x-from'] ?? name))])));
}

const loosely = (name) => name.toLowerCase().replaceAll('_', '');

async function inputsFor(config, signal, { value, orgId, contentId }) {
  const { playbooks } = await call(config, signal, '/v1/playbooks');
  const playbook = playbooks.find(({ id }) => id === config.playbook);
  if (!playbook) throw new Error(`the service has no playbook ${config.playbook}`);
  const { properties } = playbook.inputs;
  const declared = Object.keys(properties);
  const idOf = (name) => properties[name]['x-job-id'];
  const inputs = {};
  if (value.itemType) {
    // The item's other fields stay behind. One that is nearly an input is sent, to be refused.
    const wanted = declared.filter((name) => !idOf(name)).map(loosely);
    for (const [key, given] of Object.entries(value.data)) {
      if (wanted.includes(loosely(key))) inputs[key] = shaped(properties[key], given);
    }
    for (const name of declared.filter((name) => !idOf(name) && properties[name]['x-from'])) {
      const path = properties[name]['x-from'];
      const isStep = typeof value.data[name] === 'object' && path.startsWith(`${name}.`);
      if (isStep || !(name in inputs)) inputs[name] = shaped(properties[name], atPath(value.data, path));
    }
  } else {
    const open = declared.filter((name) => !idOf(name));
    const choices = open.length ? open : declared.filter((name) => idOf(name) === 'item_id');
    if (!config.input && choices.length !== 1) throw new Error('say which input takes the field');
    inputs[config.input || choices[0]] = plain(value.value);
  }
  // Coop's own ids, which the item's data must never stand in for.
  const ids = { org_id: orgId, item_id: contentId, item_type_id: value.itemType?.id };
  for (const name of declared.filter(idOf)) {
    if (name in inputs && idOf(name) !== 'org_id') continue;
    if (ids[idOf(name)] == null) throw new Error(`Coop gave no ${idOf(name)} for the input ${name}`);
    inputs[name] = ids[idOf(name)];
  }
  return inputs;
}

async function decide(config, input) {
  const signal = AbortSignal.timeout(1000 * (Number(config.seconds) || USUAL_SECONDS));
  const inputs = await inputsFor(config, signal, input);
  const path = `/v1/playbooks/${encodeURIComponent(config.playbook)}/runs`;
  const { route, label, assumed_rules: assumed } = await call(config, signal, path, { inputs });
  if (assumed?.length) console.warn(`playbookc: ${label} was given without evaluating ${assumed.join(', ')}`);
  return route === 'auto' && typeof label === 'string' ? label : NEEDS_REVIEW;
}

function createSignals({ integrationId, getCredential }) {
  const signal = {
    id: { type: SIGNAL },
    integration: integrationId,
    displayName: 'Playbook label',
    description: `The label that a playbook gives, or ${NEEDS_REVIEW} if a person must decide.`,
    docsUrl: null,
    eligibleInputs: ['FULL_ITEM', 'ID', 'USER_ID', 'RELATED_ITEM', 'STRING'],
    outputType: OUTPUT,
    recommendedThresholds: null,
    supportedLanguages: 'ALL',
    pricingStructure: { type: 'FREE' },
    eligibleSubcategories: [],
    needsMatchingValues: false,
    needsActionPenalties: false,
    allowedInAutomatedRules: true,
    getCost: () => 20,
    async getDisabledInfo(orgId) {
      const config = await getCredential(orgId);
      return config?.url && config?.playbook
        ? { disabled: false }
        : { disabled: true, disabledMessage: 'Give the address of the service and a playbook.' };
    },
    // It never throws: a rule whose signal fails does not match, so nobody would see the item.
    async run(input) {
      try {
        return { outputType: OUTPUT, score: await decide(await getCredential(input.orgId), input) };
      } catch (error) {
        console.warn(`playbookc: sent to review: ${error.cause?.code ?? error.name}: ${error.message}`);
        return { outputType: OUTPUT, score: NEEDS_REVIEW };
      }
    },
  };
  return [{ signalTypeId: SIGNAL, signal }];
}

module.exports = { manifest, createSignals, NEEDS_REVIEW };
