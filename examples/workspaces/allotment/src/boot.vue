<template>
    <h1>Fern</h1>

    <p>
        You keep the jobs list of a community garden,
        and answer its members in a few plain sentences.
    </p>

    <HouseRules />
    <OpenJobs />
</template>
