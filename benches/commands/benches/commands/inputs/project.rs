//! An agent project with TypeScript tools, scripts, prompts, routes and a long thread.

use serde_json::json;

use super::model::STOCK;
use super::{joined, prose};
use crate::site::Site;
use crate::size::{MESSAGES, SCRIPTS, TOOLS};

const CONFIG: &str = "export default defineAgent({
    identity: { name: 'Fern' },
    policy: { fs: { read: ['./data/**'] } },
})";

const CARD: &str = "<script setup lang='ts'>defineProps<{ name: string }>()</script>
<template><p>Dear {{ name }}</p></template>";

const SHARED: &str =
    "export interface Entry { id: string; loaves: number; kind: 'rye' | 'wheat'; note?: string }
export const sum = (counts: number[]): number => counts.reduce((all, one) => all + one, 0)";

/// `#` stands for the file's number.
const TOOL: &str = "import { type Entry, sum } from '../lib/entries'

interface Filter# { kind?: Entry['kind']; least?: number; tags: string[] }
const entries: Entry[] = []

export const ledger# = {
    /** Adds up the counts. */
    total(counts: number[]): number { return sum(counts) },
    /** Records a sale. */
    async add(entry: Omit<Entry, 'id'>): Promise<Entry> {
        const added = { ...entry, id: crypto.randomUUID() }
        entries.push(added)
        return added
    },
    /** Finds the sales that fit. */
    find(filter: Filter#): Entry[] {
        return entries.filter(entry => entry.kind === filter.kind && entry.loaves >= (filter.least ?? 0))
    },
}";

const SCRIPT: &str = "// Reports on the day.\nconsole.log(`${await ledger0.total([4, 8])} loaves`)";

const ROUTE: &str = "export default defineEventHandler(async event => ({
    item: getRouterParam(event, 'item'),
    total: await ledger0.total([4, 8]),
}))";

pub(crate) fn generate(site: &Site) {
    site.write("fern/axon.config.ts", CONFIG);
    site.link("work", site.path("fern"));
    site.link("work/node_modules", test_support::packages());
    site.write("work/data/stock.md", STOCK);
    site.write("work/src/boot.md", prose("boot", 30));
    site.write("work/src/prompts/card.vue", CARD);
    site.write("work/src/lib/entries.ts", SHARED);
    for n in site.each(TOOLS) {
        site.write(format!("work/src/tools/ledger{n}.ts"), TOOL.replace('#', &n.to_string()));
    }
    for n in site.each(SCRIPTS) {
        site.write(format!("work/src/scripts/report{n}.ts"), SCRIPT);
        site.write(format!("work/src/prompts/letter{n}.md"), format!("Dear {{{{name}}}}\n{}", prose(n, 20)));
        site.write(format!("work/server/api/shop{n}/[item].get.ts"), ROUTE);
    }
    thread(site);
    mcp_session(site);
}

/// A real thread, lengthened. Each message gives the stock, so the model answers at once.
fn thread(site: &Site) {
    let script =
        format!("bailiwick run fern '{STOCK}' --thread orders >/dev/null; cat runs/threads/orders.*");
    let real = site.shell(&script);
    let (header, exchange) = real.split_once('\n').unwrap();
    let longer = |n| exchange.replacen("rye", &format!("rye. {}", prose(n, 10).replace('\n', " ")), 1);
    site.write("thread", format!("{header}\n{}", joined(0..site.size.of(MESSAGES) / 2, longer)));
}

fn mcp_session(site: &Site) {
    let client = json!({ "name": "bench", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let call = json!({ "name": "ledger0.total", "arguments": { "counts": [4, 8] } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
        json!({ "jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": call }),
    ];
    site.write("mcp-session", messages.map(|message| format!("{message}\n")).concat());
}
