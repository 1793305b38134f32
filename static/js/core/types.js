/**
 * The shapes of what the server sends and of what the page keeps. This module holds no code.
 *
 * @typedef {[number, number]} Pair
 * @typedef {Record<string, any>} Settings Field values, whose kinds a schema gives.
 * @typedef {Settings & {type: string}} Typed
 * @typedef {{step: number, optimizer: number, set: Settings}} Change
 * @typedef {Settings & {problem: Typed, optimizers: Typed[], steps: number, changes: Change[]}} Spec
 *
 * @typedef {{min: number, max: number, scale: "linear" | "log" | "complement"}} Slider
 * @typedef {object} Property One field of a schema.
 * @property {string} [type]
 * @property {string} [title]
 * @property {string} [description]
 * @property {any} [default]
 * @property {string[]} [enum]
 * @property {string[]} [examples]
 * @property {Property[]} [anyOf]
 * @typedef {{main?: boolean, hidden?: boolean, slider?: Slider, unset?: string}} Hints
 * @typedef {{properties: Record<string, Property & {"x-ui"?: Hints}>, required?: string[]}} Schema
 *
 * @typedef {{type: string, title: string, summary: string, schema: Schema}} Entry
 * @typedef {{system: string, note: string, settings: Settings}} Preset
 * @typedef {Entry & {equation: string, presets: Preset[]}} OptimizerEntry
 * @typedef {Entry & {equation: string, uses_lr: boolean}} ScheduleEntry
 * @typedef {Entry & {steps: number, rates: Record<string, number>}} ProblemEntry
 * @typedef {object} Catalog
 * @property {OptimizerEntry[]} optimizers
 * @property {ScheduleEntry[]} schedules
 * @property {ProblemEntry[]} problems
 * @property {Schema} settings
 * @property {{optimizers: number, steps: number, rows: number, changes: number}} limits
 *
 * @typedef {{x: Pair, y: Pair}} Region
 * @typedef {object} Samples A surface's losses on a grid.
 * @property {number[]} x
 * @property {number[]} y
 * @property {(number | null)[][]} z
 * @property {Region} home
 * @property {string} equation
 * @property {{params: Pair, loss: number}[]} minima
 * @property {boolean} exact
 * @typedef {Samples & {problem: Typed}} Surface
 *
 * @typedef {object} Batch Consecutive rows of one optimizer, as columns.
 * @property {number} optimizer
 * @property {number[]} step
 * @property {number[]} loss
 * @property {number[]} lr
 * @property {number[]} grad_norm
 * @property {number[][]} params
 *
 * @typedef {{label: string, status: string, steps: number, loss: number, reason: string}} Result
 * @typedef {object} Run
 * @property {string} id
 * @property {string} status
 * @property {Spec} spec
 * @property {string} device
 * @property {Result[]} results
 * @property {string} created
 * @property {string | null} error
 *
 * @typedef {{field: string, msg: string, position?: number}} Fault Why the server refused a field.
 *
 * @typedef {object} Experiment
 * @property {Spec} spec
 * @property {number[]} colours Each optimizer's place in the palette, which also identifies it.
 *
 * @typedef {{azimuth: number, elevation: number, distance: number}} Camera
 * @typedef {object} View How an experiment is being looked at.
 * @property {"contour" | "relief"} mode
 * @property {Region | null} region What the plot must show; null for the surface's own view.
 * @property {Camera} camera
 * @property {"loss" | "gap" | "distance" | "grad_norm"} metric
 * @property {boolean} logMetric
 * @property {boolean} logRate
 * @property {boolean} logSteps
 * @property {number} speed
 */

export {};
