<script setup lang="ts">
const open = await jobs.list("open")
</script>

<template>
    <h2>Open jobs</h2>
    <JobList :jobs="open" />
</template>
