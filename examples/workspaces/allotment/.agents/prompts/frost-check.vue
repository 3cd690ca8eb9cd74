<script setup lang="ts">
import { readFile } from "node:fs/promises"

const advice = await readFile(".agents/data/knowledge/frost.md", "utf8")
</script>

<template>
    <p>Say what needs doing tonight, going by this note.</p>
    <blockquote>{{ advice }}</blockquote>
</template>
