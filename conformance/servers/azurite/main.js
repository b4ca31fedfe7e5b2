#!/usr/bin/env node
// Starts Azurite's queue service, with one answer changed to the one that Microsoft documents.
//
// For a pop receipt that a later receive or update has replaced, Azurite answers 400
// PopReceiptMismatch. "Delete Message" and "Update Message" say that the service answers 404.
const errors = require("azurite/dist/src/queue/errors/StorageErrorFactory").default;

errors.getPopReceiptMismatch = errors.getMessageNotFound;
require("azurite/dist/src/queue/main");
