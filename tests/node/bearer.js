// Loaded before the conformance suite, which has no option for a header: adds AGENT_KEY to each of its requests.
import { subscribe } from "node:diagnostics_channel";
import http from "node:http";

const authorization = `Bearer ${process.env.AGENT_KEY}`;
subscribe("undici:request:create", ({ request }) => request.addHeader("authorization", authorization));

const { request } = http;
http.request = (...parameters) => request(...parameters).setHeader("authorization", authorization);
