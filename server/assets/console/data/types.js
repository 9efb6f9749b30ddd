// The shapes of what the server sends. Only the type checker reads this file.

/**
 * @typedef {Record<string, any>} Values A record, a filter, or the arguments or result of a call.
 *
 * @typedef {object} Field A field of an entity, or an argument of an operation.
 * @property {string} name
 * @property {string} type One of `get_entity_meta`'s types, or `object` for a group of arguments.
 * @property {boolean} [required]
 * @property {boolean} [nullable]
 * @property {string[]} [writable]
 * @property {string} [description]
 * @property {any} [default]
 * @property {string[]} [enum]
 * @property {string} [references]
 * @property {string} [format]
 * @property {number} [scale]
 * @property {number} [maxLength]
 * @property {number} [minItems]
 * @property {boolean} [label]
 * @property {boolean} [kept] Whether the server keeps it, as it does the version.
 * @property {boolean} [digest] Whether no query can use it.
 * @property {boolean} [search]
 * @property {Values} [items] The JSON Schema of a list's items.
 * @property {Field[]} [members] The fields of an `object`.
 * @property {string[]} [accept]
 * @property {number} [max_bytes]
 *
 * @typedef {{ name: string, entity: string, many: boolean, field: string, pairs?: Values, on_delete?: string }} Relation
 * @typedef {{ name: string, field: string, from: string[], to: string, operation?: string, argument?: string }} Transition
 *
 * @typedef {object} Entity
 * @property {string} name
 * @property {string} module
 * @property {string} description
 * @property {string[]} actions
 * @property {string[]} key
 * @property {boolean} soft_delete
 * @property {boolean} [existing]
 * @property {Field[]} fields
 * @property {string[]} [columns] The fields that a table shows at first.
 * @property {string[]} [sort]
 * @property {Field[]} [computed_fields] A record has these only where they are asked for.
 * @property {string[][]} unique
 * @property {Relation[]} relations
 * @property {Transition[]} transitions
 *
 * @typedef {object} Operation
 * @property {string} name
 * @property {string} title
 * @property {string} description
 * @property {string} module
 * @property {boolean} builtin
 * @property {boolean} read_only
 * @property {boolean} takes_confirm
 * @property {boolean} background
 * @property {boolean} outside_effects
 * @property {Values} input
 *
 * @typedef {{ roles: string[], tenants: Record<string, string> }} Standing The person's roles, in all and by tenant.
 *
 * @typedef {object} Permitted What the person may do to one record now.
 * @property {boolean} restore
 * @property {boolean} delete
 * @property {string[]} fields Those that they may change.
 * @property {string[]} transitions
 * @property {{ operation: string, argument: string }[]} operations
 *
 * @typedef {object} Boot
 * @property {string} application
 * @property {{ id: string, email: string, admin: boolean, roles: string[] }} user
 * @property {{ global: string[], tenant: string[] }} roles
 * @property {Standing} standing
 * @property {boolean} has_schedules
 * @property {boolean} has_webhooks
 * @property {boolean} sees_automatic_runs
 * @property {string} mcp_url
 * @property {{ model: string } | null} assistant
 * @property {string} instructions
 * @property {Entity[]} entities
 * @property {Operation[]} operations
 *
 * @typedef {object} Write One write of one record, in a preview or in the audit.
 * @property {string} entity
 * @property {string} id
 * @property {string} action
 * @property {Values | null} before
 * @property {Values | null} after
 * @property {string} [transition]
 * @property {string[]} [secrets]
 * @property {boolean} [erased]
 * @property {boolean} [masked]
 *
 * @typedef {{ changes: Write[], approval: string, _note?: string }} Rehearsal
 *
 * @typedef {object} Origin
 * @property {string} change_id
 * @property {string} at
 * @property {string | null} actor
 * @property {string | null} client
 * @property {string} surface
 * @property {string} operation
 * @property {boolean} [is_agent]
 * @property {string} [proposal_id]
 * @property {string[]} [approved_by]
 * @property {string} [undone_by]
 *
 * @typedef {Write & Origin} AuditEntry
 *
 * @typedef {object} Run
 * @property {string} run_id
 * @property {string} operation
 * @property {string} status
 * @property {string | null} phase
 * @property {{ done: number, total: number | null } | null} progress
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {{ code: string, detail: string } | null} error
 * @property {string} user
 * @property {string | null} client
 * @property {string} surface
 *
 * @typedef {object} Proposal
 * @property {string} proposal_id
 * @property {string} status
 * @property {string} title
 * @property {string | null} entity
 * @property {string} proposer
 * @property {string | null} client
 * @property {boolean} is_agent
 * @property {string} created_at
 * @property {string} expires_at
 * @property {boolean} waits Whether it waits for this person.
 *
 * @typedef {object} Review
 * @property {{ text: string, is_approved: boolean }[]} reasons
 * @property {Write[]} changes
 * @property {{ entity: string, action: string, count: number }[]} more
 * @property {{ operation: string, arguments: Values }[]} calls
 * @property {string[]} notes
 * @property {boolean} is_irreversible
 * @property {boolean} may_approve
 * @property {boolean} may_reject
 * @property {string | null} why_not
 * @property {string[]} approved_by
 * @property {string | null} rejected_by
 * @property {string | null} reason
 * @property {string | null} change_id
 * @property {string | null} run_id
 *
 * @typedef {Proposal & Review} ProposalDetails
 *
 * @typedef {{ field: string, message: string, row?: number, column?: string }} Fault
 */

export {};
