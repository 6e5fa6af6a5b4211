# Public data that the experiments use. Each file is looked for under NSF_DATA_DIR, then in this directory,
# and is otherwise downloaded to this directory from the first address that answers.
mocap/mocap35.mat:
  sha256: 105484f138487f10209cce883d26e2e030d10a6df6f10159f4e6e253f9b03b8d
  addresses:
    - https://raw.githubusercontent.com/uncbiag/neuro_shooting/dac6feda90488ba1ed7e8fbb85b9dda40438cac6/data/mocap/mocap35.mat
    - https://www.dropbox.com/s/p75wc1j53itonuo/mocap35.mat?dl=1
  licence: &cmu The terms of the CMU Graphics Lab Motion Capture Database, at mocap.cs.cmu.edu.
  credit: &credit >-
    The data used in this project was obtained from mocap.cs.cmu.edu. The database was created with funding from
    NSF EIA-0196217. The split and preprocessing are those of Gan et al. (2015) and Yıldız et al. (2019).
mocap/raw/35.asf:
  sha256: 9b4888836cbd13cdab14a86c53a6b7765ccae48ddc7075d8c5e03ac34bc08364
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/35/35.asf
    - http://mocap.cs.cmu.edu/subjects/35/35.asf
  licence: *cmu
  credit: *credit
mocap/raw/35_31.amc:
  sha256: 2b412cbd23c326d36f86ad86d41f500f4b3808f32fedad1b03b4652ea25efb80
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/35/35_31.amc
    - http://mocap.cs.cmu.edu/subjects/35/35_31.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_01.amc:
  sha256: 97cdb8296c5a9a37a2eaca7ce214b9dbaef49016f7e28c22c5b74688fcd8e0e3
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_01.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_01.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_02.amc:
  sha256: 8cd7cbba57ed6675dd647c9427ba6f7b676d514c4e7e4ad6d27c7d10a665df68
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_02.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_02.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_03.amc:
  sha256: f4a74d4239d54c33ab773079a0759e2a7d61ae15074d2af2e33b4025d7bd44d1
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_03.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_03.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_06.amc:
  sha256: 274a997bd8a982d23de06c64e531dacd6cce146665c9c16555ac47837ecbc262
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_06.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_06.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_07.amc:
  sha256: c08d87f4de503dd11016dee4deb0793bb1bc9b4a1aa1950d8cfce558b6d6ccdc
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_07.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_07.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_08.amc:
  sha256: e48e8e43c2ff4d01e1fa487b2e4b08cb104ca3b0eaba4ae359ff22aedba5b257
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_08.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_08.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_09.amc:
  sha256: bf88877c6536b3be688b3ca86c1caffeb91162ccd3fbde56e7ef1c73ab149196
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_09.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_09.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_10.amc:
  sha256: 523d0dd6d58c66eb9ba301193cbbcb6f4bf006f196f7edffde83d1965f0902fc
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_10.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_10.amc
  licence: *cmu
  credit: *credit
mocap/subject-07/07_11.amc:
  sha256: 7c6245129270f6f378745f41631ba6dcdc45969d3c05e1e7386c4dc534457c24
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/07/07_11.amc
    - http://mocap.cs.cmu.edu/subjects/07/07_11.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_15.amc:
  sha256: 43e426c301cbfaba4213d150c9c70cef4ab4691ded36158f1b52e69bb70f7aa7
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_15.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_15.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_16.amc:
  sha256: 7e3ceca7744c4997c4f69a743cb40d759bf16f40c60249fe256db55c26e4570a
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_16.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_16.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_21.amc:
  sha256: 5e98d96fb625cf848a44f0f309b0a607803568c22b0a465b08b7c6f5a07644e2
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_21.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_21.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_22.amc:
  sha256: 4614137c4fc8731a8509115cca5d72b4f4089790099d5853f7cb846153fdf363
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_22.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_22.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_31.amc:
  sha256: 9b56dfd108fa9e0ea41be9b5b607a5e72b78c2fcfc003e18251df507954af7ea
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_31.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_31.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_32.amc:
  sha256: 5afed2c61a1333d492f05b48a2897ef583159bf1681279a4e5c10c1ccae1ae4b
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_32.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_32.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_47.amc:
  sha256: d97eb4c6a05f3c40cb44ddc46252bb6466d071935eaecc482906c58499b0feb4
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_47.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_47.amc
  licence: *cmu
  credit: *credit
mocap/subject-16/16_58.amc:
  sha256: 2f866bc28a13181d39be1886b7d114b365aa8475a683f999b7611fc7ee7e5470
  addresses:
    - https://raw.githubusercontent.com/KseniiaCheloshkina/amc/4668be3ad8973478e962e6622f3572d948de44eb/data/16/16_58.amc
    - http://mocap.cs.cmu.edu/subjects/16/16_58.amc
  licence: *cmu
  credit: *credit
mnist/train-images-idx3-ubyte.gz:
  sha256: 440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609
  addresses:
    - https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz
    - https://storage.googleapis.com/cvdf-datasets/mnist/train-images-idx3-ubyte.gz
  licence: &sharealike CC BY-SA 3.0
  credit: &mnist The digits are from MNIST, by LeCun, Cortes and Burges (CC BY-SA 3.0).
mnist/train-labels-idx1-ubyte.gz:
  sha256: 3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c
  addresses:
    - https://ossci-datasets.s3.amazonaws.com/mnist/train-labels-idx1-ubyte.gz
    - https://storage.googleapis.com/cvdf-datasets/mnist/train-labels-idx1-ubyte.gz
  licence: *sharealike
  credit: *mnist
mnist/t10k-images-idx3-ubyte.gz:
  sha256: 8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6
  addresses:
    - https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz
    - https://storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz
  licence: *sharealike
  credit: *mnist
mnist/t10k-labels-idx1-ubyte.gz:
  sha256: f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6
  addresses:
    - https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz
    - https://storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz
  licence: *sharealike
  credit: *mnist
ushcn/small_chunked_sporadic.csv:
  sha256: 671eb8d121522e98891c84197742a6c9e9bb5015e42b328a93ebdf2cfd393ecf
  addresses:
    - https://raw.githubusercontent.com/edebrouwer/gru_ode_bayes/ddd0b34e884dbee1c09b6a3927d1e9ab10443af8/gru_ode_bayes/datasets/Climate/small_chunked_sporadic.csv
  licence: A work of the US government, redistributed with GRU-ODE-Bayes.
  credit: The climate data is from NOAA's US Historical Climatology Network, as prepared by De Brouwer et al. (2019).
physionet2012/set-a.tar.gz:
  sha256: 8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920
  addresses:
    - https://physionet.org/files/challenge-2012/1.0.0/set-a.tar.gz
  licence: &physionet Open access, under the terms at physionet.org/content/challenge-2012.
  credit: &challenge The clinical data is from the PhysioNet/Computing in Cardiology Challenge 2012 (Silva et al.).
physionet2012/set-b.tar.gz:
  sha256: b1637a2a423a8e76f8f087896cfc5fdf28f88519e1f4e874fbda69b2a64dac30
  addresses:
    - https://physionet.org/files/challenge-2012/1.0.0/set-b.tar.gz
  licence: *physionet
  credit: *challenge
physionet2012/set-c.tar.gz:
  sha256: a4a56b95bcee4d50a3874fe298bf2998f2ed0dd98a676579573dc10419329ee1
  addresses:
    - https://physionet.org/files/challenge-2012/1.0.0/set-c.tar.gz
  licence: *physionet
  credit: *challenge
