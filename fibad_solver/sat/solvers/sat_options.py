"""The options of PySAT's solvers. PySAT silently ignores an unknown option, so names are validated against these.

CaDiCaL's options for logging, proofs and self-checks are omitted.
"""

_CADICAL_OPTIONS_BY_VERSIONS = {
    (153, 195, 300): """
        arena arenacompact arenasort arenatype block blockmaxclslim blockminclslim blockocclim bump bumpreason
        bumpreasondepth chrono chronoalways chronolevelim chronoreusetrail compact compactint compactlim compactmin
        condition conditionint conditionmaxeff conditionmaxrat conditionmineff cover covermaxclslim covermaxeff
        coverminclslim covermineff decompose decomposerounds deduplicate eagersubsume eagersubsumelim elim elimands
        elimbackward elimboundmax elimboundmin elimclslim elimequivs elimint elimites elimlimited elimocclim elimprod
        elimrounds elimsubst elimsum elimxorlim elimxors emagluefast emaglueslow emajump emalevel emasize ematrailfast
        ematrailslow flush flushfactor flushint forcephase inprocessing instantiate instantiateclslim
        instantiateocclim instantiateonce lucky minimize minimizedepth phase probe probehbr radixsortlim reduce
        reduceint reducetarget reducetier1glue reducetier2glue reluctant reluctantmax rephase rephaseint restart
        restartint restartreusetrail restoreall restoreflush reverse score scorefactor seed shrink shrinkreap shuffle
        shufflequeue shufflerandom shufflescores stabilize stabilizeonly subsume subsumebinlim subsumeclslim
        subsumelimited subsumemaxeff subsumemineff subsumeocclim subsumestr target terminateint ternary ternarymaxadd
        ternaryocclim ternaryrounds transred transredmaxeff transredmineff vivify vivifyonce walk walkmaxeff
        walkmineff walknonstable walkredundant
    """,
    (153, 195): """
        conditionreleff coverreleff elimaxeff elimineff elimreleff probeint probemaxeff probemineff probereleff
        proberounds restartmargin stabilizefactor stabilizeint stabilizemaxint subsumeint subsumereleff ternarymaxeff
        ternarymineff ternaryreleff transredreleff vivifymaxeff vivifymineff vivifyredeff vivifyreleff walkreleff
    """,
    (195, 300): "externallrat ilb otfs vivifyinst",
    (195,): "ilbassumptions",
    (300,): """
        backbone backboneeffort backbonemaxrounds backbonerounds backbonethresh bumpreasonlimit bumpreasonrate
        conditioneffort congruence congruenceand congruenceandarity congruencebinaries congruenceite congruencexor
        congruencexorarity congruencexorcounts covereffort deduplicateallinit elimdef elimdefcores elimdefticks
        elimeffort elimmaxeff elimmineff emadecisions exteagerreasons exteagerrecalc factor factorcandrounds
        factorcheck factordelay factoreffort factoriniticks factorsize factorthresh factorunbump fastelim
        fastelimbound fastelimclslim fastelimocclim fastelimrounds incdecay incdecayint inprobeint inprobing
        luckyassumptions luckyearly luckylate minimizeticks preprocessinit preprocesslight probeeffort probethresh
        randec randecfocused randecinit randecint randeclength randecstable recomputetier reduceinit reduceopt
        reluctantint restartmarginfocused restartmarginstable stabilizeinit stubbornIOfocused subsumeeffort sweep
        sweepclauses sweepcomplete sweepcountbinary sweepdepth sweepeffort sweepfliprounds sweepmaxclauses
        sweepmaxdepth sweepmaxvars sweeprand sweepthresh sweepvars ternaryeffort ternarythresh tier1limit tier1minglue
        tier2limit tier2minglue transredeffort vivifycalctier vivifydemote vivifyeffort vivifyflush vivifyirred
        vivifyirredeff vivifyretry vivifyschedmax vivifythresh vivifytier1 vivifytier1eff vivifytier2 vivifytier2eff
        vivifytier3 vivifytier3eff walkeffort walkfullocc warmup
    """,
}

OPTION_TYPES: dict[str, dict[str, object]] = {
    f"cadical{version}": {
        name: int | bool
        for versions, names in _CADICAL_OPTIONS_BY_VERSIONS.items()
        if version in versions
        for name in names.split()
    }
    for version in (153, 195, 300)
}
"""The type of each option, by solver."""
OPTION_TYPES["glucose42"] = {"rnd-freq": float, "rnd-init-act": bool, "rnd-pol": bool, "rnd-first-descent": bool}
