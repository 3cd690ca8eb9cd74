<script setup lang="ts">
import type { Job } from "../../lib/store"

defineProps<{ jobs: Job[] }>()
</script>

<template>
    <ul v-if="jobs.length">
        <li v-for="job in jobs" :key="job.id">{{ job.title }} (plot {{ job.plot }})</li>
    </ul>
    <p v-else>There are none.</p>
</template>
