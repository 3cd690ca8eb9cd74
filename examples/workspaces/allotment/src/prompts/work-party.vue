<script setup lang="ts">
import type { Job } from "../lib/store"

const { day = "Saturday" } = defineProps<{ jobs: Job[]; day?: string }>()
</script>

<template>
    <p>Put these jobs in order for the work party on <strong>{{ day }}</strong>.</p>
    <JobList :jobs="jobs" />
</template>
